apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: greeter
spec:
  gatewayClassName: portico
  listeners:
    - {name: http, protocol: HTTP, port: 8080}
---
apiVersion: example.com/v1
kind: Greeting
metadata:
  name: hello
spec:
  text: Hello, 100% of the world
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: greeted
spec:
  parentRefs:
    - name: greeter
  rules:
    - filters:
        - type: ExtensionRef
          extensionRef: {group: example.com, kind: Greeting, name: hello}
        - type: RequestRedirect
          requestRedirect: {hostname: www.example.com}
