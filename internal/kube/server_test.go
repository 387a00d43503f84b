package kube

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"

	"skein/internal/pki"
)

const (
	nodesPath   = "/api/v1/nodes"
	secretsPath = "/api/v1/namespaces/kube-system/secrets"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// server keeps objects by path and, like the API, refuses a write that is based
// on an old version. It lets a test choose the moment of a race or a failure.
type server struct {
	mu      sync.Mutex
	objects map[string]metav1.Object
	version int
	// race runs once, just before the next write.
	race func()
	// failure is the status of every answer, if set.
	failure int
	// pods are evicted on request, unless vetoes has a refusal under their name.
	pods   []*corev1.Pod
	vetoes map[string]metav1.Status
}

// start returns a client that logs in with a file from Kubeconfig.
func start(t *testing.T) (*server, *Client) {
	t.Helper()
	s, ca := &server{objects: make(map[string]metav1.Object)}, must(pki.NewCA("kubernetes"))
	serving, roots := must(pki.Server(ca, time.Hour, "kube-apiserver", "kubernetes")), x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.Cert)
	listener := httptest.NewUnstartedServer(s)
	listener.TLS = &tls.Config{
		Certificates: []tls.Certificate{must(tls.X509KeyPair(serving.Cert, serving.Key))},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: roots,
	}
	listener.StartTLS()
	t.Cleanup(listener.Close)
	kubeconfig := must(Kubeconfig("shop", listener.URL, ca.Cert, must(pki.Client(ca, time.Hour, "admin"))))
	return s, must(New(must(clientcmd.RESTConfigFromKubeConfig(kubeconfig))))
}

func (s *server) put(collection string, object metav1.Object) {
	s.version++
	object.SetResourceVersion(strconv.Itoa(s.version))
	s.objects[path.Join(collection, object.GetName())] = object
}

func (s *server) node(name string) *corev1.Node {
	return s.objects[path.Join(nodesPath, name)].(*corev1.Node).DeepCopy()
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	code, body := s.answer(r)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body)
}

func (s *server) answer(r *http.Request) (int, any) {
	refuse := func(code int, reason metav1.StatusReason) (int, any) {
		return code, metav1.Status{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
			Status:   metav1.StatusFailure, Code: int32(code), Reason: reason, Message: http.StatusText(code),
		}
	}
	if race := s.race; race != nil && r.Method != http.MethodGet {
		s.race = nil
		race()
	}
	at := r.URL.Path
	var sent metav1.Object
	if r.Method == http.MethodPost || r.Method == http.MethodPut {
		object, _, err := scheme.Codecs.UniversalDeserializer().Decode(must(io.ReadAll(r.Body)), nil, nil)
		sent = must(object, err).(metav1.Object)
		if r.Method == http.MethodPost {
			at = path.Join(at, sent.GetName())
		}
	}
	switch stored := s.objects[at]; {
	case s.failure != 0:
		return refuse(s.failure, metav1.StatusReasonUnknown)
	case at == "/readyz":
		return http.StatusOK, "ok"
	case at == "/api/v1/pods":
		return http.StatusOK, s.listPods(r.URL.Query().Get("fieldSelector"))
	case path.Base(r.URL.Path) == "eviction":
		status := s.evict(sent.(*policyv1.Eviction))
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		return int(status.Code), status
	case at == nodesPath:
		var list corev1.NodeList
		for name, object := range s.objects {
			if strings.HasPrefix(name, nodesPath) {
				list.Items = append(list.Items, *object.(*corev1.Node))
			}
		}
		return http.StatusOK, list
	case r.Method == http.MethodPost && stored != nil:
		return refuse(http.StatusConflict, metav1.StatusReasonAlreadyExists)
	case r.Method != http.MethodPost && stored == nil:
		return refuse(http.StatusNotFound, metav1.StatusReasonNotFound)
	case r.Method == http.MethodPut && sent.GetResourceVersion() != "" && sent.GetResourceVersion() != stored.GetResourceVersion():
		return refuse(http.StatusConflict, metav1.StatusReasonConflict)
	case sent != nil:
		s.put(path.Dir(at), sent)
		return http.StatusOK, sent
	case r.Method == http.MethodDelete:
		delete(s.objects, at)
		return http.StatusOK, stored
	default:
		return http.StatusOK, stored
	}
}

func (s *server) listPods(selector string) (list corev1.PodList) {
	for _, pod := range s.pods {
		if fields.ParseSelectorOrDie(selector).Matches(fields.Set{"spec.nodeName": pod.Spec.NodeName}) {
			list.Items = append(list.Items, *pod)
		}
	}
	return list
}

func (s *server) evict(eviction *policyv1.Eviction) metav1.Status {
	if veto, ok := s.vetoes[eviction.Name]; ok {
		veto.Status = metav1.StatusFailure
		return veto
	}
	for _, pod := range s.pods {
		if pod.UID == *eviction.DeleteOptions.Preconditions.UID {
			pod.DeletionTimestamp = new(metav1.Now())
		}
	}
	return metav1.Status{Code: http.StatusCreated, Status: metav1.StatusSuccess}
}
