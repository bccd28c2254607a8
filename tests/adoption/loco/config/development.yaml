logger:
  enable: false
  level: info
  format: compact
server:
  port: 5150
  host: http://localhost
database:
  uri: sqlite://app.sqlite?mode=rwc
  enable_logging: false
  connect_timeout: 500
  idle_timeout: 500
  min_connections: 1
  max_connections: 4
  auto_migrate: true
workers:
  mode: BackgroundAsync
