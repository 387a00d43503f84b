package manifest

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func TestDefaults(t *testing.T) {
	wantSame(t, mustParse(t, edit(minimal, "1.34", "v1.34.3")), Cluster{
		APIVersion: APIVersion, Kind: Kind,
		Metadata: Metadata{Name: "shop", Project: "default"},
		Spec: Spec{
			Version: "1.34.3",
			Network: Network{
				Mesh:     netip.MustParsePrefix("10.78.0.0/16"),
				Pods:     netip.MustParsePrefix("10.32.0.0/12"),
				Services: netip.MustParsePrefix("10.96.0.0/16"),
			},
			Datastore: Datastore{Type: DatastoreStacked},
			Install:   Install{Source: SourceAuto},
			Providers: []Provider{{Name: "lab", Type: "local", Settings: []byte("{}")}},
			Pools:     []Pool{{Name: "control", Role: RoleControl, Providers: []string{"lab"}, Count: new(1)}},
		},
	})

	s := mustParse(t, shop(t)).Spec
	if s.Balancers[0].Port != 6443 || s.Pools[3].Count != nil {
		t.Errorf("got API port %d and an autoscaled count of %v", s.Balancers[0].Port, s.Pools[3].Count)
	}
	want := `{"hosts":[{"address":"203.0.113.7","key":{"file":"~/.ssh/id_ed25519"},"name":"r1","pool":"metal","port":22,"user":"admin"}]}`
	if got := string(s.Providers[1].Settings); got != want {
		t.Errorf("got settings %s, want %s", got, want)
	}
}

func TestScalarsKeepTheirText(t *testing.T) {
	for _, text := range strings.Fields("1.30 yes No on 010 0x1F 1e3 1_000 null Null NULL true 2024-01-02 123456789012345678901234567890") {
		p := mustParse(t, minimal+fmt.Sprintf(
			"    - {name: w, role: worker, providers: [lab], labels: {%s: %[1]s}, annotations: {a: %[1]s}, taints: [{key: %[1]s, value: %[1]s, effect: NoExecute}]}\n",
			text)).Spec.Pools[1]
		if p.Labels[text] != text || p.Annotations["a"] != text || p.Taints[0] != (Taint{text, text, "NoExecute"}) {
			t.Errorf("%s became %+v", text, p)
		}
	}
}

func TestEveryProblemAtOnce(t *testing.T) {
	_, problems := parse(`apiVersion: skein.cluster/v1
kind: Cluster
metadata: {name: Shop}
spec:
  version: 1.30
  providers:
    - {name: lab, type: local, outbond: true}
  pools:
    - {name: control, role: control, providers: [lba], count: 2}
    - {name: web, role: worker, providers: [lab], count: two}
---
a: [
---
` + edit(minimal, "pools:", "pols:"))
	want := []string{
		`c.yaml:3:12: error: metadata.name: the name "Shop" must be lower-case letters, digits and hyphens, with no hyphen first or last; try "shop"`,
		`c.yaml:5:3: error: spec.version: Kubernetes 1.30 is not supported; choose one from 1.32 to 1.37`,
		`c.yaml:7:32: error: spec.providers[0].outbond: unknown key "outbond"; did you mean "outbound"?`,
		`c.yaml:9:50: error: spec.pools[0].providers[0]: there is no provider named "lba"; did you mean "lab"? (the known providers are lab)`,
		`c.yaml:9:56: warning: spec.pools[0].count: an even number of control machines: 2 survive no more failures than 1; use an odd number, such as 3`,
		`c.yaml:10:58: error: spec.pools[1].count: "two" is not a whole number; write it in plain digits`,
		`c.yaml:12:1: error: invalid syntax: did not find expected node content; check for a missing comma or closing bracket here or just below`,
		`c.yaml:22:3: error: spec.pols: unknown key "pols"; did you mean "pools"?`,
	}
	var got []string
	for _, p := range problems {
		got = append(got, p.String())
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestSeveralClusters(t *testing.T) {
	other := edit(minimal, "name: shop", "name: shop\n  project: other")
	a, b := toJSON(t, mustParse(t, minimal)), toJSON(t, mustParse(t, other))
	for _, text := range []string{minimal + "---\n" + other, minimal + "...\n" + other, a + "\n" + b, a + "\n---\n" + b, "[" + a + "," + b + "]"} {
		if docs, problems := parse(text); len(docs) != 2 || len(problems) > 0 || docs[1].Line <= docs[0].Line {
			t.Errorf("got %d clusters and %v from\n%s", len(docs), problems, text)
		}
	}

	_, problems := Parse([]File{{"z.yaml", []byte(minimal)}, {"empty.yaml", nil}, {"a.json", []byte(a)}}, testTypes)
	want := `a.json:5:3: error: metadata.name: duplicate cluster "shop" in project "default", first described at z.yaml:1; rename or remove one of them`
	if len(problems) != 1 || problems[0].String() != want {
		t.Errorf("got %v, want %s", problems, want)
	}
	if _, problems := Parse(nil, testTypes); !problems.HasErrors() {
		t.Error("no files gave no error")
	}
}

func TestLimits(t *testing.T) {
	bomb := "x-0: &a0 [a, a, a, a, a, a, a, a, a]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for name, tt := range map[string]struct{ text, want string }{
		"size":         {minimal + strings.Repeat("#", MaxFileSize), "limit of 4 MiB"},
		"aliases":      {bomb + minimal, "aliases expand"},
		"long aliases": {"x-a: &a " + strings.Repeat("a", 1<<20) + "\nx-b: [" + strings.Repeat("*a,", 20) + "]\n", "aliases expand"},
		"cycle":        {"x-a: &a [*a]\n" + minimal, "contains it"},
		"merge cycle":  {"x-a: &a {<<: *a}\n" + minimal, "contains it"},
		"YAML values":  {"a: [" + strings.Repeat("a,", MaxValues) + "]", "limit of 400000 values"},
		"JSON values":  {"[" + strings.Repeat("1,", MaxValues+1) + "1]", "limit of 400000 values"},
		"YAML depth":   {"a: " + strings.Repeat("[", 40) + strings.Repeat("]", 40), "limit of 32 levels"},
		"great depth":  {"a: " + strings.Repeat("[", 20000), "limit of 32 levels"},
		"JSON depth":   {strings.Repeat("[", 1<<20), "limit of 32 levels"},
		"documents":    {strings.Repeat("~\n---\n", 5000), "limit of 1000 documents"},
	} {
		t.Run(name, func(t *testing.T) { wantOne(t, tt.text, tt.want) })
	}

	_, problems := parse(minimal + strings.Repeat("    - 1\n", 5000))
	if len(problems) != MaxProblems+1 || !strings.Contains(problems[MaxProblems].Message, "more problems") {
		t.Errorf("got %d problems", len(problems))
	}
}

func TestErrorOutlastsManyWarnings(t *testing.T) {
	var text strings.Builder
	for i := range MaxProblems + 5 {
		text.WriteString(edit(edit(minimal, "shop", fmt.Sprint("c", i)), "[lab]", "[lab], count: 2") + "---\n")
	}
	if docs, problems := parse(text.String()); problems.HasErrors() || len(docs) != MaxProblems+5 {
		t.Errorf("warnings alone gave %d clusters and %v", len(docs), problems[MaxProblems:])
	}
	if _, problems := parse(text.String() + "oops"); !problems.HasErrors() {
		t.Error("the error was lost")
	}
}

func TestTheMostHostsFit(t *testing.T) {
	var hosts strings.Builder
	hosts.WriteString("    - name: rack\n      type: static\n      hosts:\n")
	for i := range MaxMachines - 1 {
		fmt.Fprintf(&hosts, "        - {name: host-%d, address: 172.16.%d.%d, user: admin, key: {file: ~/.ssh/id_ed25519}, pool: metal}\n", i, i/250, i%250+1)
	}
	text := edit(minimal, "  pools:", hosts.String()+"  pools:") +
		fmt.Sprintf("    - {name: metal, role: worker, providers: [rack], count: %d}\n  network: {pods: 10.128.0.0/10}\n", MaxMachines-1)
	wantRoundTrip(t, mustParse(t, text))
}
