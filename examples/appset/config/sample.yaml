apiVersion: v1
kind: ConfigMap
metadata:
  name: regions
data:
  entries: |
    - {name: eu, version: "1.0"}
    - {name: us, version: "1.0"}
---
apiVersion: appset.example.com/v1
kind: AppSet
metadata:
  name: shop
spec:
  entries:
    - {name: staging, version: "1.1"}
  entriesFrom: regions
  template:
    data:
      host: ${name}.shop.example.com
      image: shop:${version}
