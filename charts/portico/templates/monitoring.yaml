{{- $labels := merge (dict "app.kubernetes.io/part-of" "portico") .Values.monitoring.labels }}
{{- if .Values.monitoring.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: portico
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchExpressions:
      - key: app.kubernetes.io/name
        operator: In
        values: [portico-operator, portico-control-plane, portico-dns, portico-ratelimit]
  podMetricsEndpoints:
    - port: metrics
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_name], targetLabel: component}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: portico-proxies
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  namespaceSelector: {any: true}
  selector:
    matchExpressions:
      - {key: portico.dev/gateway-uid, operator: Exists}
  podMetricsEndpoints:
    - port: metrics
      path: /stats/prometheus
      # A backend that has had no traffic then has no series.
      params: {usedonly: [""]}
      relabelings:
        - {replacement: portico-proxy, targetLabel: component}
        - sourceLabels: [__meta_kubernetes_namespace, __meta_kubernetes_pod_label_gateway_networking_k8s_io_gateway_name]
          separator: /
          targetLabel: gateway
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: portico
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: portico-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson (merge (dict "grafana_dashboard" "1") $labels) }}
data:
  portico.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
