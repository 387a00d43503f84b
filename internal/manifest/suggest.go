package manifest

import "strings"

// Suggest gives the known name that word is most likely a slip for, or "" if
// none is near. Case, hyphens and underscores count for nothing.
func Suggest(word string, known []string) string {
	const longest = 128
	if word == "" || len(word) > longest {
		return ""
	}
	w := fold(word)
	best, least := "", min(max(len(w)/3, 1), 3)+1
	for _, name := range known {
		if name == word {
			return name
		}
		k := fold(name)
		if max(len(k)-len(w), len(w)-len(k)) >= least {
			continue
		}
		if d := distance(w, k); d < least && d < max(len(w), len(k)) {
			best, least = name, d
		}
	}
	return best
}

var separators = strings.NewReplacer("-", "", "_", "")

func fold(s string) string { return separators.Replace(strings.ToLower(s)) }

// distance counts the insertions, deletions, changes and swaps of neighbours
// that turn a into b.
func distance(a, b string) int {
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := range len(a) {
		row[0] = i + 1
		for j := range len(b) {
			change := last[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, last[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
		older, last, row = last, row, older
	}
	return last[len(b)]
}

// choose words the remedy for a word that is not among the known ones.
func choose(word, plural string, known []string) string {
	const most = 16
	if len(known) == 0 {
		return "there are no " + plural + " to choose from"
	}
	list := "the known " + plural + " are " + strings.Join(known[:min(len(known), most)], ", ")
	if len(known) > most {
		list += " and more"
	}
	near := Suggest(word, known)
	switch {
	case near == "":
		return list
	case plural == "keys":
		return "did you mean " + quote(near) + "?"
	}
	return "did you mean " + quote(near) + "? (" + list + ")"
}
