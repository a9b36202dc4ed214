apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: hello
spec:
  parentRefs:
    - name: apps
  hostnames:
    - hello.apps.example.com
  rules:
    - backendRefs:
        - name: hello
          port: 8080
