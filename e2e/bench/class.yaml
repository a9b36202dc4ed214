# One proxy, so that every request meets the process that is measured. It leaves at once when it is replaced.
apiVersion: portico.dev/v1
kind: GatewayParameters
metadata:
  name: bench
  namespace: portico-system
spec:
  proxy:
    replicas: 1
    drain:
      delaySeconds: 0
      timeoutSeconds: 0
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: bench
spec:
  controllerName: portico.dev/gateway-controller
  parametersRef:
    group: portico.dev
    kind: GatewayParameters
    name: bench
    namespace: portico-system
