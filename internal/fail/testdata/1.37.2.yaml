# What kube-apiserver 1.37.2 answered. Do not edit: run make record-answers.
allocated node port:
  apiVersion: v1
  code: 422
  details:
    causes:
    - field: spec.ports[0].nodePort
      message: 'Invalid value: 30080: provided port is already allocated'
      reason: FieldValueInvalid
    kind: Service
    name: second
  kind: Status
  message: 'Service "second" is invalid: spec.ports[0].nodePort: Invalid value: 30080:
    provided port is already allocated'
  metadata: {}
  reason: Invalid
  status: Failure
conflict over a field:
  apiVersion: v1
  code: 409
  details:
    causes:
    - field: .data.key
      message: conflict with "person" using v1
      reason: FieldManagerConflict
  kind: Status
  message: 'Apply failed with 1 conflict: conflict with "person" using v1: .data.key'
  metadata: {}
  reason: Conflict
  status: Failure
conflict with a subresource:
  apiVersion: v1
  code: 409
  details:
    causes:
    - field: .spec.replicas
      message: conflict with "person" with subresource "scale" using apps/v1
      reason: FieldManagerConflict
  kind: Status
  message: 'Apply failed with 1 conflict: conflict with "person" with subresource
    "scale" using apps/v1: .spec.replicas'
  metadata: {}
  reason: Conflict
  status: Failure
conversion webhook does not answer:
  apiVersion: v1
  code: 500
  details:
    causes:
    - message: 'StorageError: corrupt object, Code: 7, Key: /converted.example.com/gadgets/default/gadget,
        ResourceVersion: 0, AdditionalErrorMsg: object not decodable revision=251:
        conversion webhook for converted.example.com/v1, Kind=Gadget failed: the server
        is currently unable to handle the request'
  kind: Status
  message: 'Internal error occurred: StorageError: corrupt object, Code: 7, Key: /converted.example.com/gadgets/default/gadget,
    ResourceVersion: 0, AdditionalErrorMsg: object not decodable revision=251: conversion
    webhook for converted.example.com/v1, Kind=Gadget failed: the server is currently
    unable to handle the request'
  metadata: {}
  reason: InternalError
  status: Failure
dropped version:
  apiVersion: v1
  code: 500
  kind: Status
  message: 'request to convert CR to an invalid group/version: dropped.example.com/v1'
  metadata: {}
  status: Failure
duplicate key in an apply:
  apiVersion: v1
  code: 500
  kind: Status
  message: 'failed to create typed patch object (default/duplicate; apps/v1, Kind=Deployment):
    .spec.template.spec.imagePullSecrets: duplicate entries for key [name="a"]'
  metadata: {}
  status: Failure
exceeded quota:
  apiVersion: v1
  code: 403
  details:
    kind: pods
    name: web-x7k2p
  kind: Status
  message: 'pods "web-x7k2p" is forbidden: exceeded quota: small, requested: pods=1,requests.cpu=200m,
    used: pods=1,requests.cpu=400m, limited: pods=1,requests.cpu=500m'
  metadata: {}
  reason: Forbidden
  status: Failure
field that another version lacks:
  apiVersion: v1
  code: 500
  kind: Status
  message: '.spec.mode: field not declared in schema'
  metadata: {}
  status: Failure
immutable field of a StatefulSet:
  apiVersion: v1
  code: 422
  details:
    causes:
    - field: spec.serviceName
      message: 'Invalid value: "new": field is immutable'
      reason: FieldValueInvalid
    group: apps
    kind: StatefulSet
    name: db
  kind: Status
  message: 'StatefulSet.apps "db" is invalid: spec.serviceName: Invalid value: "new":
    field is immutable'
  metadata: {}
  reason: Invalid
  status: Failure
immutable selector:
  apiVersion: v1
  code: 422
  details:
    causes:
    - field: spec.selector
      message: 'Invalid value: {"matchLabels":{"app":"new"}}: field is immutable'
      reason: FieldValueInvalid
    group: apps
    kind: Deployment
    name: web
  kind: Status
  message: 'Deployment.apps "web" is invalid: spec.selector: Invalid value: {"matchLabels":{"app":"new"}}:
    field is immutable'
  metadata: {}
  reason: Invalid
  status: Failure
invalid value:
  apiVersion: v1
  code: 422
  details:
    causes:
    - field: spec.replicas
      message: 'Invalid value: -1: must be greater than or equal to 0'
      reason: FieldValueInvalid
    group: apps
    kind: Deployment
    name: invalid
  kind: Status
  message: 'Deployment.apps "invalid" is invalid: spec.replicas: Invalid value: -1:
    must be greater than or equal to 0'
  metadata: {}
  reason: Invalid
  status: Failure
missing namespace:
  apiVersion: v1
  code: 404
  details:
    kind: namespaces
    name: missing
  kind: Status
  message: namespaces "missing" not found
  metadata: {}
  reason: NotFound
  status: Failure
missing permission:
  apiVersion: v1
  code: 403
  details:
    kind: secrets
  kind: Status
  message: 'secrets is forbidden: User "nobody" cannot create resource "secrets" in
    API group "" in the namespace "default"'
  metadata: {}
  reason: Forbidden
  status: Failure
mistyped field in an apply:
  apiVersion: v1
  code: 500
  kind: Status
  message: 'failed to create typed patch object (default/mistyped; /v1, Kind=ConfigMap):
    .immutable: expected boolean, got &{x}'
  metadata: {}
  status: Failure
null in a custom resource:
  apiVersion: v1
  code: 422
  details:
    causes:
    - field: spec.size
      message: 'Invalid value: "null": spec.size in body must be of type integer:
        "null"'
      reason: FieldValueTypeInvalid
    - field: <nil>
      message: 'Invalid value: null: some validation rules were not checked because
        the object was invalid; correct the existing errors to complete validation'
      reason: FieldValueInvalid
    group: schema.example.com
    kind: Gadget
    name: gadget
  kind: Status
  message: 'Gadget.schema.example.com "gadget" is invalid: [spec.size: Invalid value:
    "null": spec.size in body must be of type integer: "null", <nil>: Invalid value:
    null: some validation rules were not checked because the object was invalid; correct
    the existing errors to complete validation]'
  metadata: {}
  reason: Invalid
  status: Failure
policy denies:
  apiVersion: v1
  code: 422
  details:
    causes:
    - message: 'ValidatingAdmissionPolicy ''policy'' with binding ''binding'' denied
        request: failed expression: object.metadata.name != ''banned'''
    kind: configmaps
    name: banned
  kind: Status
  message: 'configmaps "banned" is forbidden: ValidatingAdmissionPolicy ''policy''
    with binding ''binding'' denied request: failed expression: object.metadata.name
    != ''banned'''
  metadata: {}
  reason: Invalid
  status: Failure
rule on a size:
  apiVersion: v1
  code: 422
  details:
    causes:
    - field: spec.ruled
      message: 'Invalid value: failed rule: size(self) <= 1'
      reason: FieldValueInvalid
    group: schema.example.com
    kind: Gadget
    name: gadget
  kind: Status
  message: 'Gadget.schema.example.com "gadget" is invalid: spec.ruled: Invalid value:
    failed rule: size(self) <= 1'
  metadata: {}
  reason: Invalid
  status: Failure
stale resourceVersion:
  apiVersion: v1
  code: 409
  details:
    kind: configmaps
    name: edited
  kind: Status
  message: 'Operation cannot be fulfilled on configmaps "edited": the object has been
    modified; please apply your changes to the latest version and try again'
  metadata: {}
  reason: Conflict
  status: Failure
terminating CRD:
  apiVersion: v1
  code: 403
  details:
    group: schema.example.com
    kind: gadgets
    name: late
  kind: Status
  message: 'gadgets.schema.example.com "late" is forbidden: create not allowed while
    custom resource definition is terminating'
  metadata: {}
  reason: Forbidden
  status: Failure
terminating namespace:
  apiVersion: v1
  code: 403
  details:
    causes:
    - field: metadata.namespace
      message: namespace going is being terminated
      reason: NamespaceTerminating
    kind: secrets
    name: secret
  kind: Status
  message: 'secrets "secret" is forbidden: unable to create new content in namespace
    going because it is being terminated'
  metadata: {}
  reason: Forbidden
  status: Failure
too long:
  apiVersion: v1
  code: 422
  details:
    causes:
    - field: spec.name
      message: 'Too long: may not be more than 2 bytes'
      reason: FieldValueTooLong
    - field: <nil>
      message: 'Invalid value: null: some validation rules were not checked because
        the object was invalid; correct the existing errors to complete validation'
      reason: FieldValueInvalid
    group: schema.example.com
    kind: Gadget
    name: gadget
  kind: Status
  message: 'Gadget.schema.example.com "gadget" is invalid: [spec.name: Too long: may
    not be more than 2 bytes, <nil>: Invalid value: null: some validation rules were
    not checked because the object was invalid; correct the existing errors to complete
    validation]'
  metadata: {}
  reason: Invalid
  status: Failure
too many items:
  apiVersion: v1
  code: 422
  details:
    causes:
    - field: spec.few
      message: 'Too many: 2: must have at most 1 item'
      reason: FieldValueTooMany
    - field: <nil>
      message: 'Invalid value: null: some validation rules were not checked because
        the object was invalid; correct the existing errors to complete validation'
      reason: FieldValueInvalid
    group: schema.example.com
    kind: Gadget
    name: gadget
  kind: Status
  message: 'Gadget.schema.example.com "gadget" is invalid: [spec.few: Too many: 2:
    must have at most 1 item, <nil>: Invalid value: null: some validation rules were
    not checked because the object was invalid; correct the existing errors to complete
    validation]'
  metadata: {}
  reason: Invalid
  status: Failure
unknown field in an apply:
  apiVersion: v1
  code: 500
  kind: Status
  message: 'failed to create typed patch object (default/unknown; /v1, Kind=ConfigMap):
    .dta: field not declared in schema'
  metadata: {}
  status: Failure
unknown fields under strict validation:
  apiVersion: v1
  code: 422
  details:
    causes:
    - field: patch
      message: 'Invalid value: "{\"apiVersion\":\"schema.example.com/v1\",\"kind\":\"Gadget\",\"metadata\":{\"creationTimestamp\":\"2026-12-30T06:48:33Z\",\"finalizers\":[\"test.reconcilekit.io/hold\"],\"generation\":1,\"managedFields\":[{\"apiVersion\":\"schema.example.com/v1\",\"fieldsType\":\"FieldsV1\",\"fieldsV1\":{\"f:metadata\":{\"f:finalizers\":{\"v:\\\"test.reconcilekit.io/hold\\\"\":{}}},\"f:spec\":{\"f:size\":{}}},\"manager\":\"operator\",\"operation\":\"Apply\",\"time\":\"2026-12-30T06:48:33Z\"}],\"name\":\"gadget\",\"namespace\":\"default\",\"resourceVersion\":\"258\",\"uid\":\"a0ee1adf-2ac7-4f40-8554-573bcebc63b7\"},\"spec\":{\"size\":1},\"status\":{\"conditions\":[{\"observedGeneration\":1,\"type\":\"Ready\"}],\"observedGeneration\":1}}":
        strict decoding error: unknown field "status.conditions[0].observedGeneration",
        unknown field "status.observedGeneration"'
      reason: FieldValueInvalid
  kind: Status
  message: ' "" is invalid: patch: Invalid value: "{\"apiVersion\":\"schema.example.com/v1\",\"kind\":\"Gadget\",\"metadata\":{\"creationTimestamp\":\"2026-12-30T06:48:33Z\",\"finalizers\":[\"test.reconcilekit.io/hold\"],\"generation\":1,\"managedFields\":[{\"apiVersion\":\"schema.example.com/v1\",\"fieldsType\":\"FieldsV1\",\"fieldsV1\":{\"f:metadata\":{\"f:finalizers\":{\"v:\\\"test.reconcilekit.io/hold\\\"\":{}}},\"f:spec\":{\"f:size\":{}}},\"manager\":\"operator\",\"operation\":\"Apply\",\"time\":\"2026-12-30T06:48:33Z\"}],\"name\":\"gadget\",\"namespace\":\"default\",\"resourceVersion\":\"258\",\"uid\":\"a0ee1adf-2ac7-4f40-8554-573bcebc63b7\"},\"spec\":{\"size\":1},\"status\":{\"conditions\":[{\"observedGeneration\":1,\"type\":\"Ready\"}],\"observedGeneration\":1}}":
    strict decoding error: unknown field "status.conditions[0].observedGeneration",
    unknown field "status.observedGeneration"'
  metadata: {}
  reason: Invalid
  status: Failure
webhook denies:
  apiVersion: v1
  code: 400
  kind: Status
  message: 'admission webhook "review.example.com" denied the request: not today'
  metadata: {}
  status: Failure
webhook denies as Invalid:
  apiVersion: v1
  code: 422
  details:
    causes:
    - field: data.key
      message: 'Invalid value: "value": no such class'
      reason: FieldValueInvalid
    kind: ConfigMap
    name: invalid
  kind: Status
  message: 'admission webhook "review.example.com" denied the request: ConfigMap "invalid"
    is invalid: data.key: Invalid value: "value": no such class'
  metadata: {}
  reason: Invalid
  status: Failure
webhook denies without a message:
  apiVersion: v1
  code: 400
  kind: Status
  message: admission webhook "review.example.com" denied the request without explanation
  metadata: {}
  status: Failure
webhook does not answer:
  apiVersion: v1
  code: 500
  details:
    causes:
    - message: 'failed calling webhook "review.example.com": failed to call webhook:
        the server is currently unable to handle the request'
  kind: Status
  message: 'Internal error occurred: failed calling webhook "review.example.com":
    failed to call webhook: the server is currently unable to handle the request'
  metadata: {}
  reason: InternalError
  status: Failure
