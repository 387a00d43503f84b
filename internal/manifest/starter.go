package manifest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Starter gives the commented manifest of a first cluster. It parses without a
// problem if name passes CheckName.
func Starter(name string) []byte {
	// Quotes keep a name such as 007 or null text for every YAML tool.
	if CheckName(name) != nil || name[0] <= '9' || slices.Contains(strings.Fields("null true false yes no on off y n"), name) {
		name = strconv.Quote(name)
	}
	return fmt.Appendf(nil, starter, name)
}

const starter = `# A skein cluster. Check it with "skein validate -f FILE", preview it with
# "skein plan -f FILE" and build it with "skein apply -f FILE".
apiVersion: skein.cluster/v1
kind: Cluster
metadata:
  name: %s
  # project: staging  # a namespace for clusters
spec:
  # Kubernetes 1.32 to 1.37. Without a patch number, the newest one known is
  # chosen and then kept.
  version: 1.34

  # Refuse to destroy the cluster or to delete a pool:
  # protect: true

  # Where machines come from.
  providers:
    # Containers on this computer, which must run Linux; they need root.
    # Outbound access lets them pull images.
    - {name: lab, type: local, outbound: true}
    # Your own Debian or Ubuntu hosts, reached by SSH:
    # - name: rack
    #   type: static
    #   hosts:
    #     - {name: r1, address: 203.0.113.7, user: admin, key: {file: ~/.ssh/id_ed25519}}

  # Sets of like machines.
  pools:
    # Three control machines survive the loss of one.
    - name: control
      role: control
      providers: [lab]
      count: 3
    - name: workers
      role: worker
      providers: [lab]
      count: 2
      # labels: {tier: web}
      # annotations: {example.com/owner: shop}
      # taints: [{key: dedicated, value: web, effect: NoSchedule}]
    # - {name: metal, role: worker, providers: [rack], count: 1}

  # The default ranges. Choose others now if these clash with your networks:
  # network: {mesh: 10.78.0.0/16, pods: 10.32.0.0/12, services: 10.96.0.0/16}

  # Keep Kubernetes's data in your own etcd, instead of on the control machines:
  # datastore:
  #   type: external
  #   endpoints: ["https://etcd1.example.com:2379"]
  #   ca: {file: etcd/ca.crt}
  #   cert: {file: etcd/client.crt}
  #   key: {file: etcd/client.key}

  # Install from a bundle (see "skein bundle") instead of downloading:
  # install: {source: bundle}

  # Download through a proxy, or from mirrors. Secrets are always references
  # to a variable or a file:
  # proxy: {https: "http://proxy.example.com:3128", noProxy: [.example.com]}
  # imageRepository: registry.example.com/k8s
  # registries:
  #   - name: docker.io
  #     mirrors: ["https://mirror.example.com"]
  #     username: {env: MIRROR_USER}
  #     password: {file: secrets/mirror}
`
