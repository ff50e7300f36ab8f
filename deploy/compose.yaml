# smogcast, InfluxDB and Grafana on one machine. The passwords come from .env: see docs/deployment.md.
name: smogcast

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local }

services:
  smogcast:
    <<: *service
    image: smogcast:0.2.0.dev0
    pull_policy: build
    build: { context: .., dockerfile: deploy/Dockerfile }
    init: true
    read_only: true
    tmpfs: [/tmp]
    stop_grace_period: 2m
    # Keys of feeds and addresses of alert channels.
    env_file: [{ path: smogcast.env, required: false }]
    environment:
      SMOGCAST_INFLUX_TOKEN: smogcast:${INFLUX_WRITE_PASSWORD:?set it in .env}
    volumes:
      - smogcast:/data
      - ./smogcast.toml:/data/smogcast.toml:ro
    # The console, and the public site.
    ports: ["127.0.0.1:8750:8750", "127.0.0.1:8751:8751"]
    # Forecasts must not wait for InfluxDB to be healthy. The image brings its own health check.
    depends_on: [influxdb]

  influxdb:
    <<: *service
    # The newest 1.x. Versions 2 and 3 cannot open this volume, and do not create the accounts below.
    image: influxdb:1.13.2
    environment:
      INFLUXDB_DB: smogcast
      INFLUXDB_HTTP_AUTH_ENABLED: "true"
      INFLUXDB_REPORTING_DISABLED: "true"
      INFLUXDB_ADMIN_USER: admin
      INFLUXDB_ADMIN_PASSWORD: ${INFLUX_ADMIN_PASSWORD:?set it in .env}
      INFLUXDB_USER: smogcast
      INFLUXDB_USER_PASSWORD: ${INFLUX_WRITE_PASSWORD:?set it in .env}
      INFLUXDB_READ_USER: grafana
      INFLUXDB_READ_USER_PASSWORD: ${INFLUX_READ_PASSWORD:?set it in .env}
    volumes: [influxdb:/var/lib/influxdb]
    ports: ["127.0.0.1:8086:8086"]
    healthcheck:
      test: [CMD, curl, -fsS, --noproxy, "*", "http://127.0.0.1:8086/ping"]
      interval: 30s
      start_period: 2m

  grafana:
    <<: *service
    image: grafana/grafana:13.3.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:?set it in .env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/tomorrow.json
      INFLUX_URL: http://influxdb:8086
      INFLUX_DATABASE: smogcast
      INFLUX_READ_USER: grafana
      INFLUX_READ_PASSWORD: ${INFLUX_READ_PASSWORD:?set it in .env}
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [influxdb]
    healthcheck:
      test: [CMD, curl, -fsS, --noproxy, "*", "http://127.0.0.1:3000/api/health"]
      interval: 30s
      start_period: 2m

volumes:
  smogcast:
  influxdb:
  grafana:
