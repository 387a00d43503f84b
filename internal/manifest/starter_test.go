package manifest

import (
	"regexp"
	"testing"
)

func TestStarter(t *testing.T) {
	for _, name := range []string{"shop", "007", "null", "1e3"} {
		docs, problems := parse(string(Starter(name)))
		if len(problems) > 0 {
			t.Fatalf("%s: %v", name, problems)
		}
		c := docs[0].Cluster
		if c.Metadata.Name != name || *c.Spec.Pools[0].Count != 3 || *c.Spec.Pools[1].Count != 2 || string(c.Spec.Providers[0].Settings) != `{"outbound":true}` {
			t.Errorf("%s: got %s", name, toJSON(t, c))
		}
	}
	wantOne(t, string(Starter("a: b\n")), "metadata.name")
}

func TestStarterExamplesWork(t *testing.T) {
	example := regexp.MustCompile(`(?m)^( *)# ( *(- |[a-z]\w+:))`)
	c := mustParse(t, example.ReplaceAllString(string(Starter("shop")), "$1$2"))
	if len(c.Spec.Providers) != 2 || len(c.Spec.Pools) != 3 || len(c.Spec.Registries) != 1 || !c.Spec.Protect || !c.Spec.Datastore.External() {
		t.Errorf("some examples stayed comments: %s", toJSON(t, c))
	}
}
