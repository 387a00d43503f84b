package manifest

import "testing"

func TestSizeBytes(t *testing.T) {
	for size, want := range map[Size]int64{"": 0, "512": 512, "4Gi": 4 << 30, "1.5Gi": 3 << 29, "4G": 4e9, "010Mi": 10 << 20, "0.1Ki": 102} {
		if got, err := size.Bytes(); got != want || err != nil {
			t.Errorf("%q: got %d, %v; want %d", size, got, err, want)
		}
	}
	for _, size := range []Size{"4GB", "4 Gi", "-1Gi", "Gi", "4gi", "400m", "9999999999Ti"} {
		if got, err := size.Bytes(); err == nil {
			t.Errorf("%q: got %d, want an error", size, got)
		}
	}
}

func TestParseVersion(t *testing.T) {
	for text, want := range map[string]Version{"1.34": {1, 34, -1}, "1.30": {1, 30, -1}, "1.34.0": {1, 34, 0}} {
		if got, err := ParseVersion("v" + text); got != want || err != nil || got.String() != text {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "1", "1.", "1.034", "1.34.x", "1.34.3-rc.1", "1.34.3.1", "1.34\n"} {
		if got, err := ParseVersion(text); err == nil {
			t.Errorf("%q: got %v, want an error", text, got)
		}
	}
}

func TestSuggest(t *testing.T) {
	known := []string{"count", "cpu", "machineType", "pool", "pools", "a"}
	for word, want := range map[string]string{
		"cuont": "count", "CPU": "cpu", "cpus": "cpu", "machine_type": "machineType", "pools": "pools",
		"replicas": "", "b": "", "": "",
	} {
		if got := Suggest(word, known); got != want {
			t.Errorf("%q: got %q, want %q", word, got, want)
		}
	}
}
