# The local cluster. These targets need JDK 25 and Maven 3.10, or later; no other target does.
CLUSTER_JARS = .cluster/flink.jar .cluster/kafka.jar

.PHONY: cluster-up cluster-down test-cluster

cluster-up: $(VENV)/ready $(CLUSTER_JARS)
	$(BIN)/python deploy/flink/local.py up

cluster-down:
	$(BIN)/python deploy/flink/local.py down

test-cluster: $(VENV)/ready $(CLUSTER_JARS)
	$(BIN)/pytest -q -m cluster tests/pipelines/beam/flink

# deploy/flink/.mvn/jvm.config turns off the optimising compiler, which a build this short does not repay.
.cluster/%.jar: deploy/flink/pom.xml deploy/flink/Loopback.java
	mvn --batch-mode --quiet --file deploy/flink/pom.xml package -Dpart=$* || { rm -f $@; exit 1; }
