# Most of what a manifest can say.
apiVersion: skein.cluster/v1
kind: Cluster
metadata:
  name: shop
  project: retail
  annotations:
    example.com/owner: "Zoë's team / 🧶"
spec:
  version: 1.34
  protect: true
  network: {mesh: 10.78.0.0/16, pods: 10.32.0.0/12, services: 10.96.0.0/16, mtu: 1400}
  install:
    source: bundle
    bundle: bundles/1.34.tar
    kubernetesURL: https://mirror.example.com/k8s
    githubURL: https://mirror.example.com/github
    ca: {file: ca.pem}
  proxy:
    http: http://proxy.example.com:3128
    https: http://proxy.example.com:3128
    noProxy: [.example.com, 10.0.0.0/8]
    username: {env: PROXY_USER}
    password: {env: PROXY_PASSWORD}
  imageRepository: registry.example.com/k8s
  registries:
    - name: docker.io
      mirrors:
        - https://mirror.example.com:5000
      ca: {file: ca.pem}
      username: {env: MIRROR_USER}
      password: {file: secrets/mirror}
  providers:
    - name: lab
      type: local
      outbound: true
    - name: rack
      type: static
      region: home
      zones: [cellar]
      hosts:
        - {name: r1, address: 203.0.113.7, user: admin, key: {file: ~/.ssh/id_ed25519}, pool: metal}
  pools:
    - {name: control, role: control, providers: [lab], count: 3}
    - name: web
      role: worker
      providers: [lab]
      count: 2
      labels:
        tier: web
        rack: 12
        example.com/release: 1.30
      annotations:
        note: |
          first line
          second line
    - {name: metal, role: worker, providers: [rack], count: 1}
    - name: burst
      role: worker
      providers: [lab]
      cpu: 2
      memory: 4Gi
      autoscale: {min: 0, max: 10}
      taints: [{key: burst, value: "yes", effect: NoSchedule}]
    - {name: edge, role: balancer, providers: [lab], count: 2}
  balancers:
    - {name: api, pool: edge, api: true}
    - {name: http, pool: edge, port: 80, targetPort: 30080, targetPools: [web]}
