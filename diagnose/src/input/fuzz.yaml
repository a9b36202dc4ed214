apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: portico}
spec: {controllerName: portico.dev/gateway-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge, namespace: default}
spec:
  gatewayClassName: portico
  listeners:
    - {name: http, protocol: HTTP, port: 80, hostname: "*.example.com", allowedRoutes: {namespaces: {from: All}}}
    - {name: tls, protocol: TLS, port: 443, tls: {mode: Passthrough}}
---
apiVersion: v1
kind: Service
metadata: {name: app, namespace: default}
spec: {ports: [{name: web, port: 80, appProtocol: kubernetes.io/h2c}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: app, namespace: default, labels: {kubernetes.io/service-name: app}}
addressType: IPv4
ports: [{name: web, port: 8080}]
endpoints: [{addresses: [192.0.2.1], zone: a, conditions: {ready: true}}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: app, namespace: default, creationTimestamp: "2026-01-01T00:00:00Z"}
spec:
  parentRefs: [{name: edge, sectionName: http, port: 80}]
  hostnames: [www.example.com, "*.a.example.com"]
  rules:
    - name: main
      matches:
        - {path: {type: PathPrefix, value: /api}, method: GET, headers: [{name: x-a, type: RegularExpression, value: "a+"}]}
      filters:
        - {type: URLRewrite, urlRewrite: {hostname: inner.test, path: {type: ReplacePrefixMatch, replacePrefixMatch: /v1}}}
        - {type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: x-b, value: "100%"}], remove: [x-c]}}
        - {type: RequestMirror, requestMirror: {backendRef: {name: app, port: 80}, fraction: {numerator: 1, denominator: 3}}}
        - {type: CORS, cors: {allowOrigins: ["https://*.example.com:8443"], maxAge: 5}}
      timeouts: {request: 1m30s, backendRequest: 10s}
      retry: {attempts: 2, backoff: 100ms, codes: [503]}
      sessionPersistence: {sessionName: visit, absoluteTimeout: 1h}
      backendRefs: [{name: app, port: 80, weight: 3}, {name: missing, port: 80, weight: 1}]
    - matches: [{path: {type: RegularExpression, value: "/old/[0-9]{1,4}"}, queryParams: [{name: q, value: a}]}]
      filters: [{type: RequestRedirect, requestRedirect: {scheme: https, port: 8443, statusCode: 301}}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {name: calls, namespace: default}
spec:
  parentRefs: [{name: edge}]
  hostnames: [grpc.example.com]
  rules: [{matches: [{method: {service: shop.Cart, method: Add}}], backendRefs: [{name: app, port: 80}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata: {name: db, namespace: default}
spec:
  parentRefs: [{name: edge}]
  hostnames: [db.example.com]
  rules: [{backendRefs: [{name: app, port: 80, weight: 2}]}]
---
apiVersion: v1
kind: Secret
metadata: {name: users, namespace: default}
stringData: {.htpasswd: "alice:{SHA}w3QkzGJswDXW5OKZHAJw0FELjfM="}
---
apiVersion: portico.dev/v1
kind: SecurityPolicy
metadata: {name: guard, namespace: default}
spec:
  targetRefs: [{kind: HTTPRoute, name: app, sectionName: main}]
  ipFilter: {allow: [10.0.0.0/8, "2001:db8::/32"]}
  basicAuth: {secretRef: {name: users}}
---
apiVersion: portico.dev/v1
kind: SecurityPolicy
metadata: {name: tokens, namespace: default}
spec:
  targetRefs: [{kind: GRPCRoute, name: calls}]
  jwt:
    providers:
      - {name: far, jwks: {remote: {url: "https://id.example.com:8443/keys"}}, claimsToHeaders: [{claim: a.b, header: x-d}]}
      - name: near
        jwks: {inline: '{"keys": [{"kty": "OKP", "crv": "Ed25519", "x": "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"}]}'}
---
apiVersion: portico.dev/v1
kind: TrafficPolicy
metadata: {name: limits, namespace: default}
spec:
  targetRefs: [{kind: Gateway, name: edge}]
  rateLimit: {local: {rules: [{requests: 5, unit: Minute, per: [{type: Header, name: x-user}]}]}}
  stickyCookie: {name: pod, lifetime: 1h}
  errorPages: [{codes: [404], body: gone}]
  backend: {connectTimeout: 2s, circuitBreaker: {maxRequests: 9}, healthCheck: {protocol: HTTP, path: /up, interval: 5s}}
---
apiVersion: portico.dev/v1
kind: ClientPolicy
metadata: {name: clients, namespace: default}
spec:
  targetRefs: [{kind: Gateway, name: edge}]
  forwardedFor: {trustedRanges: [192.0.2.0/24]}
  headers: {maxKiB: 8, maxCount: 50}
  timeouts: {idle: 1m}
