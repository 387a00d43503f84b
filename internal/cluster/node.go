package cluster

import (
	"encoding/json"
	"maps"
	"slices"

	"skein/internal/manifest"
)

// ownedAnnotation lists, on the Node itself, which of its labels, annotations
// and taints are skein's. It changes in the same write as they do, so no crash
// can make skein forget one or take someone else's.
const ownedAnnotation = manifest.Prefix + "owned"

type owned struct {
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
	Taints      []string `json:"taints,omitempty"`
}

// TaintID is what makes a taint the same one, whatever its value.
func TaintID(t manifest.Taint) string { return t.Key + ":" + t.Effect }

// With returns the spec after skein's part of it has been replaced by want.
// What others have set stays, and so does a provider ID, which can't change.
func (s NodeSpec) With(want NodeSpec) NodeSpec {
	var before owned
	// An annotation that someone has garbled owns nothing, and is rewritten.
	_ = json.Unmarshal([]byte(s.Annotations[ownedAnnotation]), &before)
	now := owned{Labels: slices.Sorted(maps.Keys(want.Labels)), Annotations: slices.Sorted(maps.Keys(want.Annotations))}
	for _, t := range want.Taints {
		now.Taints = append(now.Taints, TaintID(t))
	}
	slices.Sort(now.Taints)

	out := NodeSpec{
		Labels:      replaceKeys(s.Labels, before.Labels, want.Labels),
		Annotations: replaceKeys(s.Annotations, before.Annotations, want.Annotations),
		ProviderID:  s.ProviderID,
	}
	if out.ProviderID == "" {
		out.ProviderID = want.ProviderID
	}
	list, _ := json.Marshal(now) // lists of strings always encode
	out.Annotations[ownedAnnotation] = string(list)
	for _, t := range s.Taints {
		id := TaintID(t)
		if slices.Contains(want.Taints, t) || !slices.Contains(before.Taints, id) && !slices.Contains(now.Taints, id) {
			out.Taints = append(out.Taints, t)
		}
	}
	for _, t := range want.Taints {
		if !slices.Contains(out.Taints, t) {
			out.Taints = append(out.Taints, t)
		}
	}
	return out
}

// Equal reports whether two specs are the same.
func (s NodeSpec) Equal(o NodeSpec) bool {
	return maps.Equal(s.Labels, o.Labels) && maps.Equal(s.Annotations, o.Annotations) &&
		slices.Equal(s.Taints, o.Taints) && s.ProviderID == o.ProviderID
}

// Fields flattens the spec into the names and values that a plan shows.
func (s NodeSpec) Fields() map[string]string {
	fields := make(map[string]string)
	for k, v := range s.Labels {
		fields["label "+k] = v
	}
	for k, v := range s.Annotations {
		if k != ownedAnnotation {
			fields["annotation "+k] = v
		}
	}
	for _, t := range s.Taints {
		fields["taint "+TaintID(t)] = t.Value
	}
	return fields
}

func replaceKeys(have map[string]string, drop []string, add map[string]string) map[string]string {
	out := make(map[string]string, len(have)+len(add))
	maps.Copy(out, have)
	for _, k := range drop {
		delete(out, k)
	}
	maps.Copy(out, add)
	return out
}

// CRISocket is where kubelets reach containerd.
const CRISocket = "unix:///run/containerd/containerd.sock"
