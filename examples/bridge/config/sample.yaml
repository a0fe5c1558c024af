apiVersion: bridge.example.com/v1
kind: Application
metadata:
  name: web
spec:
  image: web:1.0
