# The administrator applies this once. It names no team: a namespace joins by getting the label `shared-gateway: "true"`.
apiVersion: v1
kind: Namespace
metadata:
  name: gateways
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: shared
spec:
  controllerName: portico.dev/gateway-controller
  parametersRef:
    group: portico.dev
    kind: GatewayParameters
    name: shared
    namespace: gateways
---
apiVersion: portico.dev/v1
kind: GatewayParameters
metadata:
  name: shared
  namespace: gateways
spec:
  hostnames:
    # The first namespace to use a name holds it, on every port.
    ownership: Exclusive
    # Without this, teams may take any name that is free, and the first one could take a wildcard over the whole domain.
    allowed:
      - "{namespace}.apps.example.com"
      - "*.{namespace}.apps.example.com"
  listenerSets:
    # A team may bring its own certificate, but opens no other port on the load balancer.
    allowedPorts:
      - {port: 443, protocol: HTTPS}
  dns:
    routeHostnames: true
    listenerSetHostnames: true
  service:
    # Keeps clients' addresses, which a team's ipFilter needs.
    externalTrafficPolicy: Local
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: shared
  namespace: gateways
spec:
  gatewayClassName: shared
  allowedListeners:
    namespaces:
      from: Selector
      selector:
        matchLabels:
          shared-gateway: "true"
  listeners:
    - name: http
      protocol: HTTP
      port: 80
      allowedRoutes:
        namespaces:
          from: Selector
          selector:
            matchLabels:
              shared-gateway: "true"
