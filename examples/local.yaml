# Three control nodes and two workers, as local machines on this computer.
# They have no way out to the internet: load images with `skein image load`.
apiVersion: skein.cluster/v1
kind: Cluster
metadata: {name: demo}
spec:
  version: 1.34
  providers:
    - {name: lab, type: local}
  pools:
    - {name: control, role: control, providers: [lab], count: 3}
    - {name: web, role: worker, providers: [lab], count: 2, labels: {tier: web}}
