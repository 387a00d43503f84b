package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"skein/internal/manifest"
	"skein/internal/service"
)

const (
	planKind    = manifest.Prefix + "plan"
	planFormat  = 1
	maxPlanSize = 256 << 20
)

// planHeader keeps its shape in every format.
type planHeader struct {
	Kind   string `json:"kind"`
	Format int    `json:"format"`
	// Skein is the version that wrote the file.
	Skein string `json:"skein"`
}

type planFile struct {
	planHeader
	Plan service.Plan `json:"plan"`
}

// savePlan replaces an earlier plan, but no other file: a slip of the hand must
// not cost the manifest.
func savePlan(path string, plan service.Plan, version string) error {
	if path == "-" {
		return fmt.Errorf("--out needs a file's name; to print the plan as JSON, use -o json")
	}
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		if _, _, err := readPlanHeader(path); err != nil {
			return fmt.Errorf("%s exists and is not a saved plan; give --out another name", path)
		}
	}
	data, err := json.MarshalIndent(planFile{planHeader{planKind, planFormat, version}, plan}, "", "  ")
	if err == nil {
		err = replaceFile(path, append(data, '\n'))
	}
	if err != nil {
		return fmt.Errorf("save the plan: %w", err)
	}
	return nil
}

func readPlanHeader(path string) (planHeader, []byte, error) {
	var header planHeader
	f, err := os.Open(path)
	if err != nil {
		return header, nil, fmt.Errorf("read the plan: %w", err)
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxPlanSize))
	if err != nil {
		return header, nil, fmt.Errorf("read the plan: %w", err)
	}
	if json.Unmarshal(data, &header) != nil || header.Kind != planKind {
		return header, nil, fmt.Errorf(`%s is not a whole saved plan; make one with "skein plan --out FILE", or give a manifest with -f`, path)
	}
	return header, data, nil
}

func loadPlan(path string) (service.Plan, error) {
	header, data, err := readPlanHeader(path)
	if err != nil {
		return service.Plan{}, err
	}
	if header.Format != planFormat {
		return service.Plan{}, fmt.Errorf("%s has format %d, from skein %s, and this skein reads format %d; plan again",
			path, header.Format, header.Skein, planFormat)
	}
	var file planFile
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	if err := dec.Decode(&file); err != nil {
		return service.Plan{}, fmt.Errorf("%s, from skein %s, can't be read: %w; plan again", path, header.Skein, err)
	}
	if len(file.Plan.Clusters) == 0 {
		return service.Plan{}, fmt.Errorf("%s names no cluster; plan again", path)
	}
	return file.Plan, nil
}
