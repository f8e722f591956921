# export ONLINE_TOKEN=$(openssl rand -hex 24) GRAFANA_PASSWORD=$(openssl rand -hex 12)
# docker compose -f deploy/compose.yaml up --build
name: online

services:
  online:
    build: {context: .., dockerfile: deploy/Dockerfile}
    environment:
      ONLINE_TOKEN: ${ONLINE_TOKEN:?set ONLINE_TOKEN}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["online:/var/lib/online"]
    stop_grace_period: 1m
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v2.53.0
    ports: ["127.0.0.1:9090:9090"]
    secrets: [online_token]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.27.0
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager
    restart: unless-stopped

  grafana:
    image: grafana/grafana:11.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set GRAFANA_PASSWORD}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/online.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/online.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/online.json:ro
    restart: unless-stopped

secrets:
  online_token: {environment: ONLINE_TOKEN}

volumes:
  online:
  prometheus:
  alertmanager:
