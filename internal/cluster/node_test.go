package cluster

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"skein/internal/manifest"
)

// specs draws from so few keys that any two specs are likely to share some.
var specs = rapid.Custom(func(t *rapid.T) NodeSpec {
	key, value := rapid.SampledFrom([]string{"a", "b", "example.org/c"}), rapid.SampledFrom([]string{"", "x", "y"})
	taint := rapid.Custom(func(t *rapid.T) manifest.Taint {
		return manifest.Taint{
			Key: key.Draw(t, "key"), Value: value.Draw(t, "value"),
			Effect: rapid.SampledFrom([]string{"NoSchedule", "NoExecute"}).Draw(t, "effect"),
		}
	})
	return NodeSpec{
		Labels:      rapid.MapOfN(key, value, 0, 3).Draw(t, "labels"),
		Annotations: rapid.MapOfN(key, value, 0, 3).Draw(t, "annotations"),
		Taints:      rapid.SliceOfNDistinct(taint, 0, 3, TaintID).Draw(t, "taints"),
		ProviderID:  value.Draw(t, "providerID"),
	}
})

func TestWithReplacesOnlySkeinsPart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		others, old, now := specs.Draw(t, "others"), specs.Draw(t, "old"), specs.Draw(t, "now")
		want := others.Fields()
		for name := range old.Fields() {
			delete(want, name)
		}
		maps.Copy(want, now.Fields())

		got := others.With(old).With(now)
		if diff := cmp.Diff(want, got.Fields()); diff != "" {
			t.Errorf("-want +got:\n%s", diff)
		}
		ids := make(map[string]bool)
		for _, taint := range got.Taints {
			ids[TaintID(taint)] = true
		}
		if len(ids) != len(got.Taints) {
			t.Errorf("Kubernetes refuses taints that differ only in value: %v", got.Taints)
		}
	})
}

func TestWithSettles(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := specs.Draw(t, "want")
		once := specs.Draw(t, "node").With(want)
		want.Taints = rapid.Permutation(want.Taints).Draw(t, "reordered")
		if twice := once.With(want); !twice.Equal(once) {
			t.Errorf("%+v became %+v", once, twice)
		}
	})
}

func TestWithChangesNeitherArgument(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		both := []NodeSpec{specs.Draw(t, "node").With(specs.Draw(t, "old")), specs.Draw(t, "want")}
		before, _ := json.Marshal(both)
		both[0].With(both[1])
		if after, _ := json.Marshal(both); !slices.Equal(before, after) {
			t.Errorf("%s became %s", before, after)
		}
	})
}

func TestAProviderIDIsSetOnce(t *testing.T) {
	node := NodeSpec{}.With(NodeSpec{ProviderID: "first"}).With(NodeSpec{ProviderID: "second"})
	if node.ProviderID != "first" {
		t.Errorf("got %q", node.ProviderID)
	}
}

func TestAGarbledRecordOwnsNothing(t *testing.T) {
	for _, garbled := range []string{"", "labels: a", `{"labels": "a"}`, `{"labels": ["a"]`, "[]"} {
		node := NodeSpec{Labels: map[string]string{"a": "x"}, Annotations: map[string]string{ownedAnnotation: garbled}}
		node = node.With(NodeSpec{Labels: map[string]string{"b": "y"}}).With(NodeSpec{})
		if !maps.Equal(node.Labels, map[string]string{"a": "x"}) {
			t.Errorf("after %q the labels are %v", garbled, node.Labels)
		}
	}
}

func TestEqualSeesEveryDifference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a := specs.Draw(t, "a")
		b := a
		switch other := specs.Draw(t, "other"); rapid.IntRange(0, 3).Draw(t, "field") {
		case 0:
			b.Labels = other.Labels
		case 1:
			b.Annotations = other.Annotations
		case 2:
			b.Taints = other.Taints
		case 3:
			b.ProviderID = other.ProviderID
		}
		if want := fmt.Sprintf("%q", a) == fmt.Sprintf("%q", b); a.Equal(b) != want {
			t.Errorf("Equal(%q, %q) is not %t", a, b, want)
		}
	})
}
