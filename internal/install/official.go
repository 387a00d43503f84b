package install

import (
	"cmp"
	"context"
	"strings"

	"skein/internal/bundle"
	"skein/internal/host"
)

// officialSize is room for the downloads, packed and unpacked.
const officialSize = "$((600 << 20))"

// fromOfficial has the host download its own programs and images.
func fromOfficial(ctx context.Context, sh host.Shell, spec Spec, network access) error {
	install := spec.Cluster.Install
	release, err := bundle.OfficialRelease(spec.Release.Version, spec.Facts.Arch, install.KubernetesURL, install.GitHubURL)
	if err != nil {
		return err
	}
	out, err := sh.Run(ctx, downloadScript(spec, network, release))
	if err != nil {
		return err
	}
	containerd, list, _ := strings.Cut(string(out), "\n")
	r := runtime{facts: spec.Facts, access: network, containerd: containerd, programs: officialID(release)}
	names, err := bundle.ParseImages([]byte(list))
	if err != nil {
		return err
	}
	for _, name := range names {
		r.images = append(r.images, image{name: name})
	}
	missing, err := r.ensure(ctx, sh)
	if err != nil || len(missing) == 0 {
		return err
	}
	_, err = sh.Run(ctx, host.Script{Name: "pull images", Text: setImages(missing) + source("common", "pull")})
	return err
}

// officialID names a set of downloads, whichever mirror serves them.
func officialID(release bundle.Official) string {
	var names []string
	for _, d := range release.Downloads {
		names = append(names, d.URL[strings.LastIndex(d.URL, "/release"):])
	}
	return digest(names)
}

// downloadScript installs the programs unless they are there, and prints
// containerd's version and then the images that kubeadm expects.
func downloadScript(spec Spec, network access, release bundle.Official) host.Script {
	container, id := "", officialID(release)
	if spec.Facts.Container {
		container = "yes"
	}
	text := set("container", container) + set("ca", string(network.downloadCA)) + source("packages", "download")
	text += "if ! recorded programs " + id + "; then\n"
	for _, variable := range network.proxy {
		text += call("export", variable)
	}
	text += "stage " + officialSize + "\ninstall_packages\nlink_packages\ntrust_mirrors\n"
	for _, d := range release.Downloads {
		text += call("download", append([]string{d.URL, d.ChecksumURL, d.Dir, d.Program}, d.Members...)...)
	}
	text += call("place_programs", id) + "fi\n"
	text += `containerd --version | awk '{ sub(/^v/, "", $3); print $3 }'` + "\n"
	text += `kubeadm config images list --config "$state/kubeadm.yaml"`
	config := bundle.KubeadmConfig(spec.Release.Version, cmp.Or(spec.Release.ImageRepository, bundle.OfficialRepository))
	return host.Script{
		Name:  "download programs",
		Guard: source("common"),
		Files: []host.File{{Path: bundle.Root + "/state/kubeadm.yaml", Mode: 0o644, Data: config}},
		Text:  text,
	}
}
