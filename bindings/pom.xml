<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>org.ndgraph</groupId>
  <artifactId>ndgraph-modules</artifactId>
  <version>0.1.0</version>
  <packaging>pom</packaging>
  <description>Builds both jars. Neither inherits from it, so that each stands alone in a repository.</description>

  <modules>
    <module>java</module>
    <module>spark</module>
  </modules>
</project>
