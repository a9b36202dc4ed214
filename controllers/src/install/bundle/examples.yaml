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
