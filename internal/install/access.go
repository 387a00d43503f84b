package install

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"skein/internal/cluster"
	"skein/internal/credential"
	"skein/internal/host"
	"skein/internal/manifest"
)

// access is how a host reaches download sites and registries, with the
// manifest's references resolved. It holds secrets.
type access struct {
	// proxy holds variables, as NAME=VALUE.
	proxy      []string
	downloadCA []byte
	registries []registry
}

type registry struct {
	name string
	// endpoints are the mirrors, or else the registry itself.
	endpoints          []*url.URL
	ca                 []byte
	username, password string
}

func readAccess(spec manifest.Spec, dir string) (a access, err error) {
	if a.proxy, err = readProxy(spec, dir); err != nil {
		return a, fmt.Errorf("proxy: %w", err)
	}
	if a.downloadCA, err = readCA(dir, spec.Install.CA); err != nil {
		return a, fmt.Errorf("install.ca: %w", err)
	}
	for _, r := range spec.Registries {
		reg, err := readRegistry(r, dir)
		if err != nil {
			return a, fmt.Errorf("registry %s: %w", r.Name, err)
		}
		a.registries = append(a.registries, reg)
	}
	return a, nil
}

// CredentialsDigest is a keyed digest of what the manifest's references for downloads
// hold. It is empty if there are none, or one can't be read.
func CredentialsDigest(spec manifest.Spec, dir string, key []byte) string {
	refs := []manifest.Ref{spec.Install.CA, spec.Proxy.Username, spec.Proxy.Password}
	for _, r := range spec.Registries {
		refs = append(refs, r.CA, r.Username, r.Password)
	}
	mac, digest := hmac.New(sha256.New, key), ""
	for _, ref := range refs {
		value, err := credential.Read(dir, ref)
		if err != nil {
			return ""
		}
		if value != nil {
			fmt.Fprintf(mac, "%q", value)
			digest = hex.EncodeToString(mac.Sum(nil))
		}
	}
	return digest
}

func readLogin(dir string, username, password manifest.Ref) (string, string, error) {
	u, err := credential.Read(dir, username)
	if err != nil {
		return "", "", err
	}
	p, err := credential.Read(dir, password)
	return string(u), string(p), err
}

func readCA(dir string, ref manifest.Ref) ([]byte, error) {
	if ref == (manifest.Ref{}) {
		return nil, nil
	}
	pem, err := credential.Read(dir, ref)
	if err == nil && !x509.NewCertPool().AppendCertsFromPEM(pem) {
		err = cluster.NeedsUser(fmt.Errorf("%s holds no certificate", cmp.Or(ref.File, ref.Env)), "give the authority's certificate as PEM")
	}
	return pem, err
}

func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, cluster.NeedsUser(errors.New("an address is not a URL"), "write it like https://host:port")
	}
	return u, nil
}

// readProxy sets each variable in both cases, since programs differ in which
// they read.
func readProxy(spec manifest.Spec, dir string) ([]string, error) {
	p := spec.Proxy
	if p.HTTP == "" && p.HTTPS == "" {
		return nil, nil
	}
	username, password, err := readLogin(dir, p.Username, p.Password)
	if err != nil {
		return nil, err
	}
	var variables []string
	add := func(name, value string) {
		variables = append(variables, name+"="+value, strings.ToUpper(name)+"="+value)
	}
	for _, v := range [][2]string{{"http_proxy", p.HTTP}, {"https_proxy", cmp.Or(p.HTTPS, p.HTTP)}} {
		if v[1] == "" {
			continue
		}
		u, err := parseURL(v[1])
		if err != nil {
			return nil, err
		}
		if username != "" {
			u.User = url.UserPassword(username, password)
		}
		add(v[0], u.String())
	}
	direct := []string{"localhost", "127.0.0.1", "::1", ".svc", ".cluster.local"}
	for _, r := range []netip.Prefix{spec.Network.Mesh, spec.Network.Pods, spec.Network.Services} {
		if r.IsValid() {
			direct = append(direct, r.String())
		}
	}
	add("no_proxy", strings.Join(append(direct, p.NoProxy...), ","))
	return variables, nil
}

// environmentFile is for systemd. Unlike a unit's own variables, it is not
// shown to every user.
func (a access) environmentFile() []byte {
	text := []byte(written)
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")
	for _, variable := range a.proxy {
		name, value, _ := strings.Cut(variable, "=")
		text = fmt.Appendf(text, "%s=\"%s\"\n", name, escape.Replace(value))
	}
	return text
}

func readRegistry(r manifest.Registry, dir string) (reg registry, err error) {
	if r.Name == "" || strings.ContainsAny(r.Name, "/ ") || r.Name[0] == '.' {
		return reg, cluster.NeedsUser(errors.New("the name is not a registry's"), "write a host, with a port if need be")
	}
	reg.name = r.Name
	endpoints := r.Mirrors
	switch {
	case len(endpoints) > 0:
	case r.Name == "docker.io":
		endpoints = []string{"https://registry-1.docker.io"}
	default:
		endpoints = []string{"https://" + r.Name}
	}
	for _, endpoint := range endpoints {
		u, err := parseURL(endpoint)
		if err != nil {
			return reg, err
		}
		reg.endpoints = append(reg.endpoints, u)
	}
	if reg.ca, err = readCA(dir, r.CA); err != nil {
		return reg, err
	}
	reg.username, reg.password, err = readLogin(dir, r.Username, r.Password)
	return reg, err
}

// files are read by containerd at each pull, so changing them needs no restart.
func (r registry) files() []host.File {
	dir := certsD + "/" + r.name
	// The first marks the folder as one to remove when the manifest drops it.
	files := []host.File{{Path: dir + "/.skein", Mode: 0o644, Data: []byte(written)}}
	if r.ca != nil {
		files = append(files, host.File{Path: dir + "/ca.pem", Mode: 0o644, Data: r.ca})
	}
	text := written
	for _, u := range r.endpoints {
		text += "\n[host." + quote(u.String()) + "]\ncapabilities = [\"pull\", \"resolve\"]\n"
		if strings.HasPrefix(u.Path, "/v2/") {
			text += "override_path = true\n"
		}
		if r.ca != nil {
			text += "ca = " + quote(dir+"/ca.pem") + "\n"
		}
	}
	return append(files, host.File{Path: dir + "/hosts.toml", Mode: 0o644, Data: []byte(text)})
}

type login struct{ host, username, password string }

// logins has one entry for each host: registries may share a mirror.
func (a access) logins() []login {
	var logins []login
	for _, r := range a.registries {
		for _, u := range r.endpoints {
			known := slices.ContainsFunc(logins, func(l login) bool { return l.host == u.Host })
			if !known && r.username+r.password != "" {
				logins = append(logins, login{u.Host, r.username, r.password})
			}
		}
	}
	return logins
}
