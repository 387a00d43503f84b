package manifest

import (
	"strings"
	"testing"
)

// Each slip must give one problem, with no others in its wake.
func TestOneSlipOneProblem(t *testing.T) {
	for _, tt := range []struct{ old, new, want string }{
		{"apiVersion: skein.cluster/v1\n", "", "apiVersion: this required field is missing"},
		{"skein.cluster/v1", "skein.cluster/v2", `did you mean "skein.cluster/v1"`},
		{"skein.cluster/v1", "apps/v1", "not a skein cluster"},
		{"kind: Cluster", "kind: cluster", `did you mean "Cluster"`},
		{"spec:", "Spec:", `did you mean "spec"`},
		{"name: shop", "name:", "metadata.name: the field has no value"},
		{"name: shop", "name: shop\n  name: other", "6:3: error: metadata.name: duplicate key, first given on line 5"},
		{"name: shop", "name: " + strings.Repeat("a", 64), "longer than 63"},
		{"name: shop", "name: !Ref shop", "tags are not supported"},
		{"name: shop", "name: {{ name }}", "expected a single value"},
		{"version: 1.34", "version: 1.38", "1.38 is not supported"},
		{"version: 1.34", "version: 1.31.9", "1.31.9 is not supported"},
		{"version: 1.34", "version: latest", "not a version"},
		{"protect: true", "protect: maybe", "neither true nor false"},
		{"protect: true", "protect:", "has no value"},
		{"imageRepository", "image_repository", `did you mean "imageRepository"`},

		{"10.78.0.0/16", "10.78.0.0", "not an address range"},
		{"10.78.0.0/16", "10.78.0.1/16", "did you mean 10.78.0.0/16?"},
		{"10.78.0.0/16", `"fd00::/64"`, "not an IPv4 range"},
		{"10.78.0.0/16", "127.1.0.0/16", "loopback"},
		{"10.78.0.0/16", "169.254.0.0/16", "link-local"},
		{"10.78.0.0/16", "239.0.0.0/16", "multicast"},
		{"10.78.0.0/16", "10.78.0.0/28", "18 machines, and each needs an address; use a /27"},
		{"10.78.0.0/16", "10.96.4.0/24", "overlaps the mesh range"},
		{"10.78.0.0/16, pods: 10.32.0.0/12", "10.33.0.0/16", "network.mesh: 10.33.0.0/16 overlaps the default pods range"},
		{"10.32.0.0/12", "10.32.0.0/20", "each needs a /24; use a /19"},
		{"10.32.0.0/12", "12.0.0.0/7", "too large"},
		{"10.96.0.0/16", "10.96.0.0/11", "too large"},
		{"10.96.0.0/16", "10.96.0.0/29", "too small"},
		{"mtu: 1400", "mtu: 100", "out of range"},

		{"source: bundle", "source: bundel", `did you mean "bundle"`},
		{"source: bundle", "source: official", "not used with source: official"},
		{"https://mirror.example.com/k8s", "mirror.example.com", "not an http or https URL"},
		{"https://mirror.example.com/k8s", "https://mirror.example.com:99999", "not an http or https URL"},
		{"https://mirror.example.com/k8s", "https://mirror.example.com/?a=b", "query"},
		{"[.example.com,", `["a,b",`, "an item of its own"},
		{"    username: {env: PROXY_USER}\n", "", "go together"},
		{"registry.example.com/k8s", "https://registry.example.com", "not an image repository"},
		{"name: docker.io", "name: docker.io/library", "not the name of a registry"},
		{"  registries:", "  registries:\n    - name: docker.io", "duplicate registry"},
		{"https://mirror.example.com:5000", "http://mirror.example.com", "warning: spec.registries[0].mirrors[0]"},
		{"{env: PROXY_USER}", "{env: A, file: b}", "exactly one of env and file"},
		{"{env: PROXY_USER}", "{}", "exactly one of env and file"},

		{"type: local", "type: locl", `did you mean "local"? (the known types are cloud, local, static)`},
		{"type: local", "typ: local", `did you mean "type"`},
		{"      type: local\n", "", "type: this required field is missing"},
		{"name: lab", "namee: lab", `did you mean "name"`},
		{"  providers:", "  providers:\n    - {name: lab, type: cloud}", `duplicate provider name "lab", first used on line 34`},
		{"  providers:", "  providers:\n    - {name: c, type: cloud, credentials: {tokn: {env: A}}}", `did you mean "token"`},
		{"[cellar]", "[a, a]", "listed twice"},
		{"[cellar]", "cellar", "expected a list"},
		{"203.0.113.7", "203.0.113", "hosts[0].address"},
		{"user: admin", "port: 70000", "out of range"},
		{"pool: metal", "pool: wood", "42:89: error: spec.providers[1].hosts[0].pool: no such pool"},

		{"{name: metal,", "{nam: metal,", `did you mean "name"`},
		{"name: burst", "name: web", "duplicate pool name"},
		{"name: burst", "name: " + strings.Repeat("a", 57), "<pool>-<n>"},
		{"role: control", "role: master", "known values are control, worker, balancer"},
		{"role: control", "role: worker", "no control machine"},
		{"role: balancer", "role: balancr", `did you mean "balancer"`},
		{"[rack]", "[]", "has no provider"},
		{"[rack]", "[rack, ~]", "has no value"},
		{"count: 3", "count: 0", "no control machine"},
		{"count: 3", "count: 4", "warning: spec.pools[0].count: an even number"},
		{"count: 3", "count: -1", "out of range"},
		{"count: 3", "count: 010", "octal or decimal"},
		{"count: 3", "count: 2.5", "not a whole number"},
		{"count: 3", "count: 9223372036854775807", "out of range"},
		{"count: 3", "count: ", "has no value"},
		{"count: 3", "count:3", "space after the colon"},
		{"count: 3", "count: 9999", "the limit is 10000"},
		{"count: 3", "autoscale: {min: 1, max: 3}", "can't autoscale"},
		{"min: 0", "min: 11", "min 11 is above max 10"},
		{"min: 0, max: 10", "min: 5, max: x", "not a whole number"},
		{"cpu: 2", "count: 2", "not both"},
		{"cpu: 2", "cpu: 0", "0 processors"},
		{"cpu: 2", "machineType: big", "either machineType"},
		{"4Gi", "4GB", "not a size"},
		{"4Gi", "4096", "give a unit"},
		{"tier: web", "tier: a b", "not a valid value"},
		{"tier: web", "a/b/c: web", `labels["a/b/c"]: "a/b/c" is not a valid key`},
		{"tier: web", "tier: [web]", "expected a single value"},
		{"tier: web", "skein.cluster/pool: web", "reserved"},
		{"note: |", "Skein.Cluster/note: |", "reserved"},
		{"first line", strings.Repeat("a", 256<<10), "limit of 256 KiB"},
		{"key: burst", "key: skein.cluster/a", "reserved"},
		{"NoSchedule}", "noschedule}", `did you mean "NoSchedule"`},
		{"NoSchedule}", "NoSchedule}, {key: burst, effect: NoSchedule}", "duplicate taint"},

		{"pool: edge, api", "pool: web, api", "has role worker"},
		{"pool: edge, api", "pool: egde, api", `did you mean "edge"`},
		{"api: true", "api: sure", "neither true nor false"},
		{"api: true", "api: true, targetPort: 1", "remove targetPort"},
		{"api: true}", "api: true}\n    - {name: b, pool: edge, api: true, port: 443}", "already has an API balancer"},
		{"port: 80,", "port: 6443,", `"api" already listens on port 6443`},
		{"port: 80,", "port: 22,", "SSH"},
		{"port: 80,", "port: 65536,", "not a port"},
		{"targetPort: 30080, ", "", "targetPort: this field is required"},
		{"targetPools: [web]", "targetPools: []", "no target"},
		{"targetPools: [web]", "targetPools: [edge]", "run no pods"},
	} {
		t.Run(tt.want, func(t *testing.T) {
			if p := wantOne(t, edit(shop(t), tt.old, tt.new), tt.want); p.Line == 0 || p.Column == 0 {
				t.Errorf("no position in %v", p)
			}
		})
	}
}

func TestDatastore(t *testing.T) {
	const endpoint = "https://etcd.example.com:2379"
	const external = minimal + `  datastore: {type: external, endpoints: ["` + endpoint + `"], ca: {file: ca}, cert: {file: crt}, key: {env: KEY}}` + "\n"
	for _, good := range []string{endpoint, endpoint + "/", "https://[2001:db8::1]:2379"} {
		if d := mustParse(t, edit(external, endpoint, good)).Spec.Datastore; !d.External() || len(d.Endpoints) != 1 || d.Key.Env != "KEY" {
			t.Errorf("%s gave %+v", good, d)
		}
	}
	for _, tt := range []struct{ old, new, want string }{
		{"external", "extrnal", `did you mean "external"`},
		{", key: {env: KEY}", "", "an external datastore needs key"},
		{"ca: {file: ca}, ", "", "an external datastore needs ca"},
		{`"` + endpoint + `"`, "", "an external datastore needs endpoints"},
		{"{env: KEY}", "secret", "spec.datastore.key"},
		{"https:", "http:", "not an https URL"},
		{"https://", "", "spec.datastore.endpoints[0]"},
		{":2379", "", "with a port"},
		{":2379", ":2379/v3", "no path"},
		{":2379", ":2379,https://other.example.com:2379", "spec.datastore.endpoints[0]"},
		{"https://", "https://me:secret@", "cert and key"},
		{endpoint, endpoint + `", "` + endpoint, "listed twice"},
		{endpoint, "", "spec.datastore.endpoints[0]"},
	} {
		t.Run(tt.want, func(t *testing.T) { wantOne(t, edit(external, tt.old, tt.new), tt.want) })
	}
	wantOne(t, minimal+"  datastore: {ca: {file: ca}}\n", "ca is only for an external datastore")

	if _, problems := parse(edit(external, "providers: [lab]", "providers: [lab], count: 2")); len(problems) > 0 {
		t.Errorf("two control machines without etcd draw %v", problems)
	}
}

func TestAMistypedAnnotationDrawsAWarning(t *testing.T) {
	for key, warnings := range map[string]int{SkipNodeCleanup: 0, "example.com/owner": 0, Prefix + "skip-node-clenup": 1} {
		_, problems := parse(edit(minimal, "name: shop", "name: shop\n  annotations: {"+key+": ''}"))
		if len(problems) != warnings || problems.HasErrors() || warnings > 0 && !strings.Contains(toJSON(t, problems), SkipNodeCleanup) {
			t.Errorf("%s: got %v", key, problems)
		}
	}
}

func TestSecretsAreNotRepeated(t *testing.T) {
	const secret = "hunter2"
	var texts []string
	for _, literal := range []string{"%", "[%]", "{%}", "{value: %}", "{env: a-%}", `{file: "a\n%"}`, "*%", "!%", "“%”", `"%`} {
		literal = strings.ReplaceAll(literal, "%", secret)
		texts = append(texts, edit(shop(t), "{env: PROXY_PASSWORD}", literal), edit(shop(t), "{file: ~/.ssh/id_ed25519}", literal))
	}
	for _, literal := range []string{secret, "{token: " + secret + "}", "{token:" + secret + "}"} {
		texts = append(texts, edit(minimal, "type: local", "type: cloud, credentials: "+literal))
	}
	for _, address := range []string{"http://proxy.example.com:3128", "https://mirror.example.com:5000", "registry.example.com/k8s", "docker.io"} {
		texts = append(texts, edit(shop(t), address, "https://me:"+secret+"@example.com"), edit(shop(t), address, "me:"+secret+"@example.com"))
	}
	for i, text := range texts {
		if _, problems := parse(text); !problems.HasErrors() || strings.Contains(toJSON(t, problems), secret) {
			t.Errorf("case %d: got %v", i, problems)
		}
	}
}

func TestRangesJustLargeEnough(t *testing.T) {
	sized := func(count string) string {
		return minimal + "    - {name: w, role: worker, providers: [lab], count: " + count + "}\n"
	}
	const mesh, pods = "  network: {mesh: 10.78.0.0/29, services: 10.96.0.0/28}\n", "  network: {pods: 10.32.0.0/22}\n"
	mustParse(t, sized("5")+mesh)
	wantOne(t, sized("6")+mesh, "too small")
	mustParse(t, sized("3")+pods)
	wantOne(t, sized("4")+pods, "too small")
	wantOne(t, sized("4096"), "the default pods range 10.32.0.0/12 is too small")
}
