# For the Gateway and route of examples/quickstart. Make the Secret first:
#   htpasswd -cs .htpasswd alice && kubectl create secret generic users --from-file .htpasswd
apiVersion: portico.dev/v1
kind: SecurityPolicy
metadata:
  name: staff-only
spec:
  targetRefs:
    - {kind: HTTPRoute, name: hello}
  basicAuth:
    secretRef: {name: users}
    userHeader: X-User
---
apiVersion: portico.dev/v1
kind: TrafficPolicy
metadata:
  name: defaults
spec:
  targetRefs:
    - {kind: Gateway, name: apps}
  locked: true
  compression: {}
  maxRequestBodyBytes: 1048576
  rateLimit:
    local:
      rules:
        - {requests: 100, unit: Second, per: [{type: ClientAddress}]}
---
apiVersion: portico.dev/v1
kind: ClientPolicy
metadata:
  name: modern
spec:
  targetRefs:
    - {kind: Gateway, name: apps, sectionName: https}
  tls: {minVersion: "1.3"}
  hsts: {}
  http3: true
