groups:
  - name: portico
    rules:
      - alert: PorticoHasNoLeader
        expr: max by (namespace, component) (portico_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.component }} holds its lease, so its objects are not kept up to date."
      - alert: PorticoOperatorIsDown
        expr: absent(portico_build_info{role="operator"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No operator Pod is being scraped. Traffic goes on, but Gateways and DNS records do not change."
      - alert: PorticoReconcilesFail
        expr: >-
          sum by (namespace, controller) (rate(portico_reconciles_total{result="error"}[5m]))
          / sum by (namespace, controller) (rate(portico_reconciles_total[5m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most work of the {{ $labels.controller }} controller fails. The operator's log says why."
      - alert: PorticoConfigurationIsRejected
        expr: max by (gateway) (portico_xds_rejected_resources) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A proxy of Gateway {{ $labels.gateway }} rejects part of its configuration. See the Gateway's status."
      - alert: PorticoPropagationIsSlow
        expr: histogram_quantile(0.99, sum by (namespace, le) (rate(portico_propagation_seconds_bucket[10m]))) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Changes take more than 5 s to reach the proxies."
      - alert: PorticoLacksObjects
        expr: max by (namespace) (portico_kept_objects + portico_withheld_gateways) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A CRD was deleted or cannot be listed, so proxies have configuration that the control plane cannot read. Its log names the kind."
      - alert: PorticoExtensionServerFails
        expr: max by (namespace) (portico_extension_failing_gateways) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Calls to the extension server fail. The status of the Gateways says why."
      - alert: PorticoCertificateExpiresSoon
        expr: min by (gateway, certificate) (portico_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.certificate }} of Gateway {{ $labels.gateway }} expires within 14 days, or has expired."
      - alert: PorticoDnsZoneIsNotReady
        expr: max by (zone) (portico_dns_zone_ready) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "DNSZone {{ $labels.zone }} is not ready. See its status."
      - alert: PorticoDnsRecordsAreUnpublished
        expr: max by (zone) (portico_dns_unpublished_records) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Some DNSRecords are not published in DNSZone {{ $labels.zone }}. See their status."
      - alert: PorticoDnsKeepsDrifting
        expr: sum by (zone) (increase(portico_dns_drift_repairs_total[1h])) > 3
        labels: {severity: warning}
        annotations:
          summary: "Something else keeps changing Portico's records in DNSZone {{ $labels.zone }}."
      - alert: PorticoRateLimitServiceFails
        expr: >-
          sum by (namespace) (rate(portico_ratelimit_decisions_total{result="error"}[5m])) > 0
          or sum by (namespace) (rate(envoy_cluster_ratelimit_error{component="portico-proxy"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The rate limit service cannot count or cannot be reached, so each policy's failure mode applies."
  - name: portico-proxies
    rules:
      - alert: PorticoProxyIsDisconnected
        expr: envoy_control_plane_connected_state{component="portico-proxy"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Proxy {{ $labels.pod }} of Gateway {{ $labels.gateway }} has lost the control plane, and gets no changes."
      - alert: PorticoProxyIsShortOfMemory
        expr: envoy_overload_envoy_overload_actions_shrink_heap_active{component="portico-proxy"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Proxy {{ $labels.pod }} of Gateway {{ $labels.gateway }} is above 70% of its memory bound, and sheds clients."
      - alert: PorticoGatewayAnswersWithErrors
        expr: >-
          sum by (gateway) (rate(envoy_http_downstream_rq_xx{component="portico-proxy", envoy_http_conn_manager_prefix=~"https?_.*", envoy_response_code_class="5"}[5m]))
          / sum by (gateway) (rate(envoy_http_downstream_rq_xx{component="portico-proxy", envoy_http_conn_manager_prefix=~"https?_.*"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Gateway {{ $labels.gateway }} answers more than 5% of its requests with 5xx."
