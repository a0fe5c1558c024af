apiVersion: mesh.example.com/v1
kind: Mesh
metadata:
  name: shop
spec:
  allowEgress: false
---
apiVersion: mesh.example.com/v1
kind: VirtualNode
metadata:
  name: cart-v1
spec:
  mesh: shop
  port: 8080
---
apiVersion: mesh.example.com/v1
kind: VirtualService
metadata:
  name: cart
spec:
  mesh: shop
  node: cart-v1
