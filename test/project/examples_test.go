package project

import (
	"testing"

	"skein/internal/manifest"
	"skein/internal/provider/local"
	"skein/internal/provider/static"
)

func TestExamplesParseWithoutWarnings(t *testing.T) {
	types := []manifest.ProviderType{local.Type.ProviderType, static.Type.ProviderType}
	checked := 0
	for _, name := range filesEnding(t, ".yaml") {
		if !within(name, "examples") {
			continue
		}
		checked++
		_, problems := manifest.Parse([]manifest.File{{Name: name, Data: []byte(read(t, name))}}, types)
		for _, problem := range problems {
			t.Error(problem)
		}
	}
	if checked == 0 {
		t.Error("there is no example")
	}
}
