<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars that MaxwellPeer.java needs, for `mvn dependency:copy-dependencies`. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>cachetail</groupId>
  <artifactId>bench-maxwell</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>com.zendesk</groupId>
      <artifactId>maxwell</artifactId>
      <version>1.22.6</version>
      <exclusions>
        <exclusion>
          <groupId>*</groupId>
          <artifactId>mysql-binlog-connector-java</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <!-- Its own versions of these two are too old for MySQL 8.4 and Kafka 4. -->
    <dependency>
      <groupId>io.debezium</groupId>
      <artifactId>mysql-binlog-connector-java</artifactId>
      <version>0.41.5</version>
    </dependency>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka-clients</artifactId>
      <version>4.3.1</version>
    </dependency>
  </dependencies>
</project>
