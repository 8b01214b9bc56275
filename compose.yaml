# One broker and two services, to try a takeover: SAPFLOW_TOKEN=$(openssl rand -hex 16) docker compose up
# One broker is one copy of the journal. In production, use a cluster of three or more.
x-service: &service
  build: .
  command: serve --state /state --http 0.0.0.0:8765 --kafka kafka:19092 --replicate
  environment:
    SAPFLOW_TOKEN: ${SAPFLOW_TOKEN:?set SAPFLOW_TOKEN to the token that requests are to carry}
  depends_on: [kafka]
  restart: unless-stopped
  stop_grace_period: 1m
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8765/healthz')"]
    interval: 5s

services:
  sapflow-1:
    <<: *service
    hostname: sapflow-1
    ports: ["127.0.0.1:8765:8765"]
    volumes: ["state-1:/state"]

  sapflow-2:
    <<: *service
    hostname: sapflow-2
    ports: ["127.0.0.1:8766:8765"]
    volumes: ["state-2:/state"]

  kafka:
    image: apache/kafka:4.1.2
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1

volumes:
  state-1:
  state-2:
  kafka:
