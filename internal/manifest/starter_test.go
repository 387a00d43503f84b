package manifest

import "testing"

type labSettings struct {
	Outbound bool `json:"outbound,omitempty"`
}

func (*labSettings) Complete(Provider, *Cluster) []Finding { return nil }

func TestStarter(t *testing.T) {
	types := []ProviderType{{Name: "local", NewSettings: func() Settings { return new(labSettings) }}}
	for _, name := range []string{"shop", "007", "null", "1e3"} {
		docs, problems := Parse([]File{{"f", Starter(name)}}, types)
		if len(problems) > 0 || docs[0].Cluster.Metadata.Name != name {
			t.Fatal(name, problems)
		}
	}
}
