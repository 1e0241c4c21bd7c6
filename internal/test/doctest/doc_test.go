// Package doctest checks the manual: its Go code compiles and runs, and its links lead somewhere.
package doctest

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const root, module = "../../..", "github.com/interlock/interlock/"

// prelude declares what snippets may use without showing it.
const prelude = `var (
	ctx      context.Context
	c        *coord.Client
	work     func(context.Context) error
	ship     func(context.Context, int64) error
	transfer func(context.Context, int64, int64) error

	err          error
	hosts        []string
	password     string
	tlsConfig    *tls.Config
	db           *sql.DB
	pool         *pgxpool.Pool
	etcdClient   *clientv3.Client
	consulClient *api.Client
	restConfig   *rest.Config
	redisClient  goredis.UniversalClient
)`

const preludeImports = `import (
	"github.com/hashicorp/consul/api"
	"github.com/jackc/pgx/v5/pgxpool"
	goredis "github.com/redis/go-redis/v9"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/client-go/rest"
)
`

// importable lists the packages that a snippet may use without importing them.
var importable = strings.Fields(`context errors fmt log os time testing testing/synctest crypto/tls database/sql hash/crc32
	github.com/go-zookeeper/zk
	@coord @coord/memory @mutex @rwmutex @semaphore @multilock @leader @barrier @countdown @group @shard @once @cron
	@coord/zookeeper @coord/etcd @coord/redis @coord/consul @coord/postgres @coord/mysql @coord/kubernetes`)

var (
	goBlock    = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	importLine = regexp.MustCompile(`^import .*\n`)
	comment    = regexp.MustCompile(`(?m)(^|\s)//.*$`)
	link       = regexp.MustCompile(`\]\(([^):# ]*)(?:#([^)]*))?\)`)
)

func pages(t *testing.T) map[string]string {
	t.Helper()
	texts := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		names, _ := filepath.Glob(filepath.Join(root, pattern))
		for _, name := range names {
			texts[name] = read(t, name)
		}
	}
	if len(texts) == 0 {
		t.Fatal("there are no pages")
	}
	return texts
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// file makes a source file of declarations, with the imports that they use.
func file(decls string) string {
	source := "package snippets\n"
	for _, pkg := range importable {
		if regexp.MustCompile(`(^|[^\w."/])` + path.Base(strings.TrimPrefix(pkg, "@")) + `\.[A-Z]`).MatchString(comment.ReplaceAllString(decls, "")) {
			source += fmt.Sprintf("import %q\n", strings.Replace(pkg, "@", module, 1))
		}
	}
	return source + decls + "\n"
}

// goWith runs the go command as if the module had these further files.
func goWith(t *testing.T, files map[string]string, verb string, args ...string) string {
	t.Helper()
	dir, replace := t.TempDir(), map[string]string{}
	write := func(name string, data []byte) string {
		name = filepath.Join(dir, name)
		if err := os.WriteFile(name, data, 0o600); err != nil {
			t.Fatal(err)
		}
		return name
	}
	for name, source := range files {
		replace[name] = write(filepath.Base(name), []byte(source))
	}
	overlay, _ := json.Marshal(map[string]map[string]string{"Replace": replace})
	cmd := exec.CommandContext(t.Context(), "go", append([]string{verb, "-overlay", write("overlay.json", overlay)}, args...)...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", verb, err, out)
	}
	return string(out)
}

func TestSnippetsCompileAndTheirTestsPass(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs the compiler")
	}
	files := map[string]string{"snippets/prelude_test.go": file(preludeImports + prelude)}
	for page, text := range pages(t) {
		for i, block := range goBlock.FindAllStringSubmatch(text, -1) {
			code := block[1]
			switch {
			case strings.HasPrefix(code, "package "):
				continue // the README's program, which is run below
			case !strings.HasPrefix(code, "func "):
				imports := importLine.FindString(code)
				code = imports + "func _() error {\n" + code[len(imports):] + "return nil\n}"
			}
			files[fmt.Sprintf("snippets/%s%d_test.go", strings.TrimSuffix(filepath.Base(page), ".md"), i)] = file(code)
		}
	}
	binary := filepath.Join(t.TempDir(), "snippets")
	goWith(t, files, "test", "-vet=off", "-c", "-o", binary, "./snippets")
	if out, err := exec.CommandContext(t.Context(), binary, "-test.v").CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	for page, text := range pages(t) {
		for _, m := range link.FindAllStringSubmatch(goBlock.ReplaceAllString(text, ""), -1) {
			target, heading := filepath.Join(filepath.Dir(page), m[1]), strings.ReplaceAll(m[2], "-", "[ ,-]+")
			if m[1] == "" {
				target = page
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if heading != "" && !regexp.MustCompile(`(?im)^#+ `+heading+`$`).MatchString(read(t, target)) {
				t.Errorf("%s: %s has no heading %q", page, target, m[2])
			}
		}
	}
}
