# What OperatorHub offers as a start for each kind.
apiVersion: portico.dev/v1
kind: ControlPlane
metadata: {name: default}
spec: {replicas: 2}
---
apiVersion: portico.dev/v1
kind: ControlPlaneRevision
metadata: {name: example}
spec: {controllerName: example.com/gateway-controller, image: "registry.example.com/portico:0.1.0"}
---
apiVersion: portico.dev/v1
kind: GatewayParameters
metadata: {name: edge}
spec:
  proxy:
    autoscaling: {minReplicas: 2, maxReplicas: 10}
---
apiVersion: portico.dev/v1
kind: HostnameClaim
metadata: {name: example}
spec: {gatewayName: edge, hostname: shop.apps.example.com, holder: shop}
---
apiVersion: portico.dev/v1
kind: DNSZone
metadata: {name: apps}
spec:
  domain: apps.example.com
  allowedNamespaces: {from: All}
  provider: {builtIn: {}}
---
apiVersion: portico.dev/v1
kind: DNSRecord
metadata: {name: www}
spec: {dnsName: www.apps.example.com, recordType: A, targets: [192.0.2.1]}
---
apiVersion: portico.dev/v1
kind: SecurityPolicy
metadata: {name: office-only}
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: admin}]
  ipFilter: {allow: [192.0.2.0/24]}
---
apiVersion: portico.dev/v1
kind: TrafficPolicy
metadata: {name: patient}
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: reports}]
  timeouts: {request: 5m}
---
apiVersion: portico.dev/v1
kind: ClientPolicy
metadata: {name: modern-tls}
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: apps}]
  tls: {minVersion: "1.3"}
---
apiVersion: portico.dev/v1
kind: EnvoyPatchPolicy
metadata: {name: small-buffers}
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: apps}]
  patches:
    - {type: Listener, name: tcp/443, op: add, path: /per_connection_buffer_limit_bytes, value: 32768}
