# What the last release serves while it is upgraded. It may use only what that release knows.
apiVersion: portico.dev/v1
kind: GatewayParameters
metadata: {name: web}
spec: {proxy: {replicas: 2}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: web}
spec:
  gatewayClassName: $CLASS
  infrastructure: {parametersRef: {group: portico.dev, kind: GatewayParameters, name: web}}
  allowedListeners: {namespaces: {from: All}}
  listeners:
    - {name: http, protocol: HTTP, port: 80, allowedRoutes: {namespaces: {from: All}}}
    - {name: https, protocol: HTTPS, port: 443, hostname: "*.apps.$NS.example.com", tls: {certificateRefs: [{name: site}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: api}
spec:
  gatewayClassName: $CLASS
  listeners:
    - {name: http, protocol: HTTP, port: 80, hostname: api.$NS.example.com}
    - {name: tcp, protocol: TCP, port: 5432}
---
apiVersion: portico.dev/v1
kind: DNSRecord
metadata: {name: by-hand}
spec: {dnsName: by-hand.$NS.example.com., recordType: A, targets: [192.0.2.1]}
---
apiVersion: v1
kind: Secret
metadata: {name: users}
stringData: {.htpasswd: "alice:{SHA}w3QkzGJswDXW5OKZHAJw0FELjfM="}
---
apiVersion: v1
kind: Secret
metadata: {name: keys}
stringData: {alice: wonder}
---
apiVersion: portico.dev/v1
kind: SecurityPolicy
metadata: {name: password}
spec:
  targetRefs: [{kind: HTTPRoute, name: staff}, {kind: HTTPRoute, name: apps, sectionName: admin}]
  basicAuth: {secretRef: {name: users}}
---
apiVersion: portico.dev/v1
kind: SecurityPolicy
metadata: {name: authorizer}
spec:
  targetRefs: [{kind: HTTPRoute, name: apps, sectionName: slow}]
  externalAuth: {protocol: HTTP, backendRef: {name: authorizer, port: 8080}}
---
apiVersion: portico.dev/v1
kind: SecurityPolicy
metadata: {name: elsewhere}
spec:
  targetRefs: [{kind: HTTPRoute, name: apps, sectionName: internal}]
  ipFilter: {allow: [192.0.2.0/24]}
---
apiVersion: portico.dev/v1
kind: SecurityPolicy
metadata: {name: keys}
spec:
  targetRefs: [{kind: Gateway, name: api, sectionName: http}]
  apiKey: {secretRefs: [{name: keys}]}
---
apiVersion: portico.dev/v1
kind: TrafficPolicy
metadata: {name: limits}
spec:
  targetRefs: [{kind: HTTPRoute, name: apps, sectionName: limited}]
  rateLimit:
    local: {rules: [{requests: 1000, unit: Second, per: [{type: ClientAddress}]}]}
    global: {failureMode: Deny, timeout: 10s, rules: [{requests: 1000000, unit: Day}]}
---
apiVersion: portico.dev/v1
kind: ClientPolicy
metadata: {name: modern}
spec:
  targetRefs: [{kind: Gateway, name: web, sectionName: https}]
  hsts: {}
  tls: {minVersion: "1.3"}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: apps}
spec:
  parentRefs: [{name: web}]
  hostnames: ["*.apps.$NS.example.com"]
  rules:
    - {name: public, backendRefs: [{name: app, port: 8080}]}
    - {name: admin, matches: [{path: {value: /admin}}], backendRefs: [{name: app, port: 8080}]}
    - {name: slow, matches: [{path: {value: /slow}}], backendRefs: [{name: app, port: 8080}]}
    - {name: internal, matches: [{path: {value: /internal}}], backendRefs: [{name: app, port: 8080}]}
    - {name: limited, matches: [{path: {value: /limited}}], backendRefs: [{name: app, port: 8080}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: staff}
spec:
  parentRefs: [{name: web}]
  hostnames: [staff.apps.$NS.example.com]
  rules: [{backendRefs: [{name: app, port: 8080}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: edited}
spec:
  parentRefs: [{name: web}]
  hostnames: [edited.$NS.example.com]
  rules: [{backendRefs: [{name: app, port: 8080}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: api}
spec:
  parentRefs: [{name: api, sectionName: http}]
  rules: [{backendRefs: [{name: app, port: 8080}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata: {name: stream}
spec:
  parentRefs: [{name: api, sectionName: tcp}]
  rules: [{backendRefs: [{name: app, port: 8080}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: ReferenceGrant
metadata: {name: tenant}
spec:
  from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: $NS-tenant}]
  to: [{group: "", kind: Service}]
---
apiVersion: v1
kind: Namespace
metadata: {name: $NS-tenant}
---
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {name: blog, namespace: $NS-tenant}
spec:
  parentRef: {name: web, namespace: $NS}
  listeners: [{name: blog, protocol: HTTP, port: 80, hostname: blog.$NS.example.com}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: blog, namespace: $NS-tenant}
spec:
  parentRefs: [{kind: ListenerSet, name: blog}]
  rules: [{backendRefs: [{name: app, namespace: $NS, port: 8080}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop, namespace: $NS-tenant}
spec:
  parentRefs: [{name: web, namespace: $NS}]
  hostnames: [shop.$NS.example.com]
  rules: [{backendRefs: [{name: app, namespace: $NS, port: 8080}]}]
