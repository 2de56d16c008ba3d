package org.ndgraph.spark;

import java.io.IOException;
import java.util.List;
import java.util.Locale;
import org.apache.commons.codec.digest.DigestUtils;
import org.ndgraph.Graph;
import org.ndgraph.Trainer;

/** Keeps the latest state of one training job, in a folder that other jobs may share. */
final class Checkpoints {
  private static final String SUFFIX = ".fb";

  private final Folder folder;
  private final String prefix;

  /** `job` is all that decides the training. The files' names depend on it, so no other job resumes from them. */
  Checkpoints(Folder folder, List<Object> job) {
    this.folder = folder;
    prefix = DigestUtils.sha256Hex(job.toString()).substring(0, 16) + "-";
  }

  /** Returns 0 if there is no checkpoint. */
  long latestStepsDone() throws IOException {
    return names().stream().map(name -> name.substring(prefix.length(), name.length() - SUFFIX.length()))
        .mapToLong(Long::parseLong).max().orElse(0);
  }

  Trainer resume(long stepsDone) throws IOException {
    try (Graph saved = folder.read(nameFor(stepsDone))) {
      return new Trainer(saved);
    }
  }

  void save(long stepsDone, Trainer trainer) throws IOException {
    try (Graph trained = trainer.graph()) {
      folder.write(nameFor(stepsDone), trained);
    }
    List<String> names = names();
    for (String older : names.subList(0, names.size() - 1)) {
      folder.delete(older);
    }
  }

  private String nameFor(long stepsDone) {
    return String.format(Locale.ROOT, "%s%012d%s", prefix, stepsDone, SUFFIX);
  }

  private List<String> names() throws IOException {
    return folder.names().stream().filter(name -> name.startsWith(prefix) && name.endsWith(SUFFIX)).toList();
  }
}
