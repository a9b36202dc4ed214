# The suite creates some ninety Gateways on one small node, so each gets one light proxy that leaves at once.
apiVersion: portico.dev/v1
kind: GatewayParameters
metadata:
  name: conformance
  namespace: portico-system
spec:
  proxy:
    replicas: 1
    resources:
      requests:
        cpu: 10m
        memory: 64Mi
    drain:
      delaySeconds: 0
      timeoutSeconds: 0
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: conformance
spec:
  controllerName: portico.dev/gateway-controller
  parametersRef:
    group: portico.dev
    kind: GatewayParameters
    name: conformance
    namespace: portico-system
