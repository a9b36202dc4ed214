{{/* Keeps the cluster-wide names of a second installation apart from the first's. */}}
{{- define "portico.suffix" -}}
{{- if ne .Values.controllerName "portico.dev/gateway-controller" }}-{{ sha256sum .Values.controllerName | trunc 10 }}{{ end -}}
{{- end -}}
