<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>org.ndgraph</groupId>
  <artifactId>ndgraph-modules</artifactId>
  <version>0.1.0</version>
  <packaging>pom</packaging>
  <description>Builds the jars together. None inherits from it, so that each stands alone in a repository.</description>

  <modules>
    <module>java</module>
    <module>langchain4j</module>
    <module>spark</module>
    <module>spring-ai</module>
  </modules>
</project>
