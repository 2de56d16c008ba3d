package org.ndgraph.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;

import java.nio.file.Path;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.resource.ResourceInformation;
import org.junit.jupiter.api.Test;
import org.ndgraph.Graph;

/** Tests what cannot be seen from outside an executor. tests_cpu/spark tests the stages on a cluster. */
class BroadcastModelTest {
  @Test
  void tasksShareOneGraphThatHasTheirThreads() {
    SparkConf settings = new SparkConf().set("spark.task.cpus", "3").set("spark.driver.host", "127.0.0.1")
        .set("spark.ui.enabled", "false").set("spark.log.level", "OFF");
    try (JavaSparkContext spark = new JavaSparkContext("local[6]", "broadcast", settings);
        Graph graph = Graph.load(Path.of("examples/moons.fb"))) {
      DriverModel driverModel = new DriverModel(graph);
      BroadcastModel model = driverModel.broadcast(spark.sc());
      assertSame(model, driverModel.broadcast(spark.sc()));
      List<List<Integer>> seen = spark.parallelize(Collections.nCopies(8, 0), 8).map(each -> {
        Graph loaded = model.graph("float32");
        return List.of(loaded.options().threads(), System.identityHashCode(loaded));
      }).collect();
      assertEquals(Collections.nCopies(8, List.of(3, seen.get(0).get(1))), seen);
    }
  }

  @Test
  void aTaskUsesTheGpuThatItIsAssigned() {
    assertEquals("cpu", BroadcastModel.optionsFor(1, Map.of()).device());
    ResourceInformation assigned = new ResourceInformation("gpu", new String[] {"5"});
    assertEquals("cuda:5", BroadcastModel.optionsFor(1, Map.of("gpu", assigned)).device());
  }
}
