apiVersion: migration.example.com/v1
kind: Database
metadata:
  name: shop
spec:
  image: example.com/db:1
  replicas: 3
  storage: 1Gi
  config: max_connections = 100
  metrics: true
