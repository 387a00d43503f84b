package bundle

import (
	"debug/elf"
	"fmt"
	"io"
	"regexp"
	"strings"

	"skein/internal/cluster"
)

// binary is what an ELF file asks of the system that runs it.
type binary struct {
	file string
	// loader is empty for a static program and for most libraries.
	loader string
	needs  []string
	// glibc is the newest version of the C library whose symbols it uses.
	glibc string
}

var glibcVersion = regexp.MustCompile(`\x00GLIBC_(2\.[\d.]+)`)

// inspect reads segments, as the loader does. Sections won't do: tools that
// relocate programs can leave them wrong.
func (t trees) inspect(file string) (binary, error) {
	f, err := elf.Open(file)
	if err != nil {
		return binary{}, cluster.NeedsUser(fmt.Errorf("%s is not a Linux program: %w", file, err), "put a folder with the real one first among --from")
	}
	defer f.Close()
	if f.Machine != platforms[t.arch].machine || f.Class != elf.ELFCLASS64 {
		return binary{}, cluster.NeedsUser(fmt.Errorf("%s is not built for %s", file, t.arch), "give --from folders of that architecture only")
	}
	b := binary{file: file, glibc: "0"}
	for _, p := range f.Progs {
		if p.Type != elf.PT_INTERP && p.Type != elf.PT_DYNAMIC {
			continue
		}
		data, err := io.ReadAll(p.Open())
		if err == nil && p.Type == elf.PT_INTERP {
			b.loader = firstString(string(data))
		} else if err == nil {
			err = b.readDynamic(f, data)
		}
		if err != nil {
			return b, fmt.Errorf("read %s: %w", file, err)
		}
	}
	return b, nil
}

func (b *binary) readDynamic(f *elf.File, data []byte) error {
	var needed []uint64
	var address, size uint64
	for ; len(data) >= 16; data = data[16:] {
		tag, value := elf.DynTag(f.ByteOrder.Uint64(data)), f.ByteOrder.Uint64(data[8:])
		if tag == elf.DT_NULL {
			break
		}
		switch tag {
		case elf.DT_NEEDED:
			needed = append(needed, value)
		case elf.DT_STRTAB:
			address = value
		case elf.DT_STRSZ:
			size = value
		}
	}
	var names []byte
	for _, p := range f.Progs {
		if p.Type == elf.PT_LOAD && p.Vaddr <= address && address < p.Vaddr+p.Filesz {
			var err error
			if names, err = io.ReadAll(io.NewSectionReader(p, int64(address-p.Vaddr), int64(size))); err != nil {
				return err
			}
		}
	}
	for _, offset := range needed {
		if offset >= uint64(len(names)) {
			return io.ErrUnexpectedEOF
		}
		b.needs = append(b.needs, firstString(string(names[offset:])))
	}
	for _, match := range glibcVersion.FindAllSubmatch(names, -1) {
		if v := string(match[1]); compareVersions(v, b.glibc) > 0 {
			b.glibc = v
		}
	}
	return nil
}

func firstString(s string) string {
	s, _, _ = strings.Cut(s, "\x00")
	return s
}
