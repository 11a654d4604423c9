package manifest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var (
	extensions     = []string{".yaml", ".yml", ".json"}
	kustomizeNames = []string{"kustomization.yaml", "kustomization.yml", "Kustomization", "kustomizeconfig.yaml"}
)

// expand returns the manifests in a folder, or path itself if it is a file.
func expand(path string) ([]string, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !filepath.IsAbs(path):
		start, _ := os.Getwd()
		return nil, fmt.Errorf("%s: %w; a relative path starts in %s", path, fs.ErrNotExist, start)
	case err != nil, slices.Contains(kustomizeNames, filepath.Base(path)):
		return nil, err
	case !info.IsDir():
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	var files []string
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir() && slices.Contains(extensions, strings.ToLower(filepath.Ext(name))) && !slices.Contains(kustomizeNames, name) {
			files = append(files, filepath.Join(path, name))
		}
	}
	if len(files) == 0 && err == nil {
		err = fmt.Errorf("%s: the folder has no manifests; subfolders and kustomization files are not read, so list the folders that hold the .yaml, .yml or .json files", path)
	}
	return files, err
}
