# For `promtool test rules`: series that must fire every alert once, then healthy ones that must fire none.
rule_files: [../../charts/portico/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'portico_leader{namespace="p", component="portico-operator", pod="a"}', values: 0+0x70}
      - {series: 'portico_leader{namespace="p", component="portico-control-plane", pod="b"}', values: 0+0x70}
      - {series: 'portico_leader{namespace="p", component="portico-control-plane", pod="c"}', values: 1+0x70}
      - {series: 'portico_build_info{role="control-plane"}', values: 1+0x70}
      - {series: 'portico_reconciles_total{controller="proxy", result="error"}', values: 0+9x70}
      - {series: 'portico_reconciles_total{controller="proxy", result="success"}', values: 0+1x70}
      - {series: 'portico_xds_rejected_resources{gateway="a/b"}', values: 1+0x70}
      - {series: 'portico_propagation_seconds_bucket{le="6.5"}', values: 0+0x70}
      - {series: 'portico_propagation_seconds_bucket{le="+Inf"}', values: 0+1x70}
      - {series: portico_extension_failing_gateways, values: 2+0x70}
      - {series: portico_kept_objects, values: 1+0x70}
      - {series: portico_withheld_gateways, values: 0+0x70}
      - {series: 'portico_certificate_expiry_timestamp_seconds{gateway="a/b", certificate="c"}', values: 86400+0x70}
      - {series: 'portico_dns_zone_ready{zone="z"}', values: 0+0x70}
      - {series: 'portico_dns_unpublished_records{zone="z"}', values: 1+0x70}
      - {series: 'portico_dns_drift_repairs_total{zone="z"}', values: 0+1x70}
      - {series: 'portico_ratelimit_decisions_total{result="error"}', values: 0+1x70}
      - {series: 'envoy_control_plane_connected_state{component="portico-proxy"}', values: 0+0x70}
      - {series: 'envoy_overload_envoy_overload_actions_shrink_heap_active{component="portico-proxy"}', values: 1+0x70}
      - series: 'envoy_http_downstream_rq_xx{component="portico-proxy", envoy_http_conn_manager_prefix="https_443", envoy_response_code_class="5"}'
        values: 0+10x70
      - series: 'envoy_http_downstream_rq_xx{component="portico-proxy", envoy_http_conn_manager_prefix="portico_status", envoy_response_code_class="2"}'
        values: 0+1000x70
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 65m, exp_samples: [{labels: "{}", value: 15}]}
      - {expr: 'count(count by (alertname) (ALERTS{alertstate="firing"}))', eval_time: 65m, exp_samples: [{labels: "{}", value: 15}]}
  - interval: 1m
    input_series:
      - {series: 'portico_leader{pod="a"}', values: 0+0x70}
      - {series: 'portico_leader{pod="b"}', values: 1+0x70}
      - {series: 'portico_build_info{role="operator"}', values: 1+0x70}
      - {series: 'portico_reconciles_total{controller="proxy", result="error"}', values: 0+1x70}
      - {series: 'portico_reconciles_total{controller="proxy", result="success"}', values: 0+9x70}
      - {series: 'portico_propagation_seconds_bucket{le="0.1"}', values: 0+1x70}
      - {series: 'portico_propagation_seconds_bucket{le="+Inf"}', values: 0+1x70}
      - {series: portico_extension_failing_gateways, values: 0+0x70}
      - {series: portico_kept_objects, values: 0+0x70}
      - {series: portico_withheld_gateways, values: 0+0x70}
      - {series: 'portico_certificate_expiry_timestamp_seconds{gateway="a/b", certificate="c"}', values: 8640000+0x70}
      - {series: 'portico_dns_zone_ready{zone="z"}', values: 1+0x70}
      - {series: 'portico_dns_unpublished_records{zone="z"}', values: 0+0x70}
      - {series: 'portico_dns_drift_repairs_total{zone="z"}', values: 9+0x70}
      - {series: 'portico_ratelimit_decisions_total{result="refused"}', values: 0+1x70}
      - {series: 'envoy_control_plane_connected_state{component="portico-proxy"}', values: 1+0x70}
      - {series: 'envoy_overload_envoy_overload_actions_shrink_heap_active{component="portico-proxy"}', values: 0+0x70}
      - {series: 'envoy_control_plane_connected_state{component="another"}', values: 0+0x70}
      - series: 'envoy_http_downstream_rq_xx{component="portico-proxy", envoy_http_conn_manager_prefix="http_80", envoy_response_code_class="5"}'
        values: 0+1x70
      - series: 'envoy_http_downstream_rq_xx{component="portico-proxy", envoy_http_conn_manager_prefix="http_80", envoy_response_code_class="2"}'
        values: 0+99x70
    promql_expr_test:
      - {expr: ALERTS, eval_time: 65m, exp_samples: []}
