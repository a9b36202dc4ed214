# The lists that a cluster would answer with, by the last part of their path. A key that follows it with `?` is for
# the queries that contain the rest.
"deployments?fieldSelector":
  - metadata: {name: portico-operator, namespace: portico-system}
    spec:
      replicas: 1
      selector: {matchLabels: {app.kubernetes.io/name: portico-operator}}
      template: {spec: {serviceAccountName: portico-operator, containers: [{name: operator, image: "portico:1"}]}}
    status: {readyReplicas: 1}
"deployments?labelSelector":
  - metadata: &generated
      name: edge
      namespace: shop
      labels: &proxy {portico.dev/gateway-uid: uid-1}
      ownerReferences: &owners [{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, name: edge, uid: uid-1}]
    spec: {replicas: 2, selector: {matchLabels: *proxy}, template: {}}
    status: {readyReplicas: 1}
"pods?gateway-uid":
  - metadata: {name: edge-a, namespace: shop, labels: *proxy}
    status: {conditions: [{type: Ready, status: "True"}]}
  - metadata: {name: edge-b, namespace: shop, labels: *proxy}
    status: {conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: no Node fits}]}
services:
  - metadata: *generated
    spec: {type: NodePort, ports: [{port: 80, nodePort: 30080}], loadBalancerSourceRanges: [192.0.2.0/24]}
gatewayclasses:
  - metadata: {name: portico, generation: 1}
    spec: {controllerName: portico.dev/gateway-controller}
    status: {conditions: [&accepted {type: Accepted, status: "True", observedGeneration: 1}]}
gateways:
  - metadata: {name: edge, namespace: shop, uid: uid-1, generation: 1}
    spec: {gatewayClassName: portico, listeners: [{name: http, port: 80, protocol: HTTP}]}
    status:
      addresses: [{value: 192.0.2.1}]
      conditions: [*accepted, {type: LoadBalancerReady, status: "True", reason: NodePort, message: use 30080}]
      listeners: [{name: http, conditions: [{type: ResolvedRefs, status: "False", reason: Newer, message: unknown}]}]
  - metadata: {name: lost, namespace: shop, uid: uid-2, generation: 1}
    spec: {gatewayClassName: absent, listeners: []}
httproutes:
  - metadata: {name: cart, namespace: shop, generation: 2}
    spec: {parentRefs: [{name: edge}, {name: typo}], rules: [{backendRefs: [{name: edge, port: 80}]}]}
    status: {parents: [{parentRef: {name: edge}, controllerName: portico.dev/gateway-controller, conditions: [*accepted]}]}
trafficpolicies:
  - metadata: {name: slow, namespace: shop}
    spec: {targetRefs: [{kind: Gateway, name: edge}]}
    status:
      ancestors:
        - ancestorRef: {name: edge}
          controllerName: portico.dev/gateway-controller
          conditions: [{type: Accepted, status: "False", reason: Conflicted, message: another is older}]
controlplanes:
  - metadata: {name: default}
    spec: {controllerName: portico.dev/gateway-controller}
    status: {conditions: [{type: Updated, status: "False", reason: Halted, message: a Gateway failed}]}
dnszones:
  - metadata: {name: inner}
    spec:
      controllerName: portico.dev/gateway-controller
      domain: example.com
      visibility: Private
      provider: {builtIn: {}}
      allowedNamespaces: {from: All}
    status: {orphans: [old.example.com]}
dnsrecords:
  - metadata: {name: www, namespace: shop, ownerReferences: *owners}
    spec: {controllerName: portico.dev/gateway-controller, dnsName: www.example.com., recordType: AAAA, targets: ["::1"]}
    status:
      zones: [{dnsZone: {id: inner}, conditions: [{type: Published, status: "False", reason: ProviderError, message: busy}]}]
