<?xml version="1.0" encoding="UTF-8"?>
<!-- `mvn package -Dpart=flink` or `-Dpart=kafka` joins that part's libraries into .cluster/PART.jar. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>smogcast</groupId>
  <artifactId>cluster</artifactId>
  <version>0</version>

  <properties>
    <!-- Behind apache-beam in pyproject.toml: the Flink runners and the Kafka connector of 2.79.0 do not resolve.
         `make test-cluster` checks the two versions together. Make them equal once the artifacts resolve. -->
    <beam.version>2.77.0</beam.version>
    <maven.compiler.release>25</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-api</artifactId>
      <version>2.0.20</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>2.0.20</version>
    </dependency>
  </dependencies>

  <build>
    <sourceDirectory>.</sourceDirectory>
    <directory>../../.cluster/build/${part}</directory>
    <pluginManagement>
      <plugins>
        <plugin>
          <artifactId>maven-resources-plugin</artifactId>
          <version>3.5.0</version>
        </plugin>
        <plugin>
          <artifactId>maven-surefire-plugin</artifactId>
          <version>3.6.1</version>
        </plugin>
        <plugin>
          <artifactId>maven-jar-plugin</artifactId>
          <version>3.5.1</version>
        </plugin>
      </plugins>
    </pluginManagement>
    <plugins>
      <plugin>
        <artifactId>maven-enforcer-plugin</artifactId>
        <version>3.7.0</version>
        <executions>
          <execution>
            <goals><goal>enforce</goal></goals>
            <configuration>
              <rules>
                <requireJavaVersion><version>25</version></requireJavaVersion>
                <requireMavenVersion><version>3.10</version></requireMavenVersion>
              </rules>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.16.0</version>
        <configuration><proc>none</proc></configuration>
      </plugin>
      <!-- One jar, because Flink takes a tenth of a second for each that a job brings, and there are two hundred. -->
      <plugin>
        <artifactId>maven-shade-plugin</artifactId>
        <version>3.6.2</version>
        <executions>
          <execution>
            <goals><goal>shade</goal></goals>
            <configuration>
              <createDependencyReducedPom>false</createDependencyReducedPom>
              <outputFile>${project.basedir}/../../.cluster/${part}.jar</outputFile>
              <filters>
                <filter>
                  <artifact>*:*</artifact>
                  <excludes><exclude>META-INF/*.SF</exclude></excludes>
                </filter>
              </filters>
              <transformers>
                <transformer implementation="org.apache.maven.plugins.shade.resource.ServicesResourceTransformer"/>
              </transformers>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <!-- Flink itself, Beam's job server, and Beam's Kafka reader and writer with their expansion service. -->
    <profile>
      <id>flink</id>
      <activation><property><name>part</name><value>flink</value></property></activation>
      <dependencies>
        <dependency>
          <groupId>org.apache.beam</groupId>
          <!-- The newest runner that resolves; the one for Flink 2.2 does not. It brings Flink 2.1.3. -->
          <artifactId>beam-runners-flink-2.1</artifactId>
          <version>${beam.version}</version>
        </dependency>
        <dependency>
          <groupId>org.apache.beam</groupId>
          <artifactId>beam-sdks-java-io-kafka</artifactId>
          <version>${beam.version}</version>
          <!-- Messages are plain bytes, so no schema registry is needed. Confluent's is not on Maven Central. -->
          <exclusions>
            <exclusion>
              <groupId>io.confluent</groupId>
              <artifactId>*</artifactId>
            </exclusion>
            <exclusion>
              <groupId>org.apache.beam</groupId>
              <artifactId>beam-sdks-java-extensions-protobuf</artifactId>
            </exclusion>
          </exclusions>
        </dependency>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>kafka-clients</artifactId>
          <!-- Beam's reader calls Consumer.poll(long), which 4.0 removed. It then reads nothing and logs no error. -->
          <version>3.9.2</version>
        </dependency>
        <!-- Beam's Java worker needs this and does not declare it. -->
        <dependency>
          <groupId>com.github.jbellis</groupId>
          <artifactId>jamm</artifactId>
          <version>0.4.0</version>
        </dependency>
      </dependencies>
    </profile>
    <profile>
      <id>kafka</id>
      <activation><property><name>part</name><value>kafka</value></property></activation>
      <dependencies>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>kafka_2.13</artifactId>
          <version>4.4.0</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
