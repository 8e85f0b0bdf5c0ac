# See docs/monitoring.md.
groups:
  - name: kaon
    rules:
      - alert: KaonDown
        expr: up{job="kaon"} == 0 or kaon_database_up == 0
        for: 1m
        annotations:
          summary: The server or its database does not answer.
      - alert: KaonCannotWrite
        expr: kaon_database_writable == 0
        for: 1m
        annotations:
          summary: PostgreSQL is read-only, or its synchronous standby is away.
      - alert: KaonDegraded
        expr: kaon_degraded == 1
        for: 2m
        annotations:
          summary: The API works, but not all that follows from it. /healthz has the reasons.
      - alert: KaonFailsRequests
        expr: sum by (instance) (rate(kaon_requests_total{status=~"5.."}[5m])) > 0.1
        for: 5m
        annotations:
          summary: Requests get 500 or 503. The log has the cause of each request ID.
      - alert: KaonOvnDrifts
        expr: max(increase(kaon_ovn_drift_rows_total[1h])) > 0
        annotations:
          summary: Something else changes Kaon's rows in OVN.
      - alert: KaonDropsNotifications
        expr: max(increase(kaon_notifications_dropped_total[1h])) > 0
        annotations:
          summary: Billing and DNS have missed some changes. The log says why.
      - alert: KaonRunsOutOfRoom
        expr: kaon_segment_range_fullest_ratio > 0.9 or kaon_subnet_pool_fullest_ratio > 0.9
        for: 15m
        annotations:
          summary: A segment range or a subnet pool is nine tenths full.
