package manifest

import "strings"

func (c checker) datastore() {
	d := c.Spec.Datastore
	if !c.known("spec.datastore.type") {
		return
	}
	for _, field := range []struct {
		name string
		set  bool
	}{{"endpoints", len(d.Endpoints) > 0}, {"ca", d.CA != Ref{}}, {"cert", d.Cert != Ref{}}, {"key", d.Key != Ref{}}} {
		switch path := "spec.datastore." + field.name; {
		case !c.known(path):
		case field.set && !d.External():
			c.fail(path, field.name+" is only for an external datastore", "add type: external, or remove it")
		case !field.set && d.External():
			c.fail("spec.datastore", "an external datastore needs "+field.name, "give endpoints, ca, cert and key")
		}
	}
	c.distinct("spec.datastore.endpoints", d.Endpoints)
	for i, endpoint := range d.Endpoints {
		path := item("spec.datastore.endpoints", i)
		u := c.url(path, endpoint, "etcd is logged in to with cert and key")
		if endpoint == "" || u != nil && (u.Scheme != "https" || u.Port() == "" || strings.Trim(u.Path, "/") != "") {
			c.fail(path, "this is not an https URL with a port and no path", "write one such as https://etcd1.example.com:2379")
		}
	}
}
