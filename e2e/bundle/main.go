// Command bundle checks an OLM bundle folder with the operator-framework's validators, and fails on their errors.
package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/operator-framework/api/pkg/manifests"
	"github.com/operator-framework/api/pkg/validation"
)

// The kinds that every OLM in use accepts in a bundle. The validators do not check kinds.
var allowedKinds = []string{
	"ClusterRole", "ClusterRoleBinding", "ClusterServiceVersion", "ConfigMap", "CustomResourceDefinition",
	"PodDisruptionBudget", "PriorityClass", "PrometheusRule", "Role", "RoleBinding", "Secret", "Service",
	"ServiceAccount", "ServiceMonitor",
}

func check(folder string) (failures []string) {
	bundle, err := manifests.GetBundleFromDir(folder)
	if err != nil {
		return []string{err.Error()}
	}
	for _, object := range bundle.Objects {
		if !slices.Contains(allowedKinds, object.GetKind()) {
			failures = append(failures, fmt.Sprintf("%s %s: not allowed in a bundle", object.GetKind(), object.GetName()))
		}
	}
	validators := validation.DefaultBundleValidators.WithValidators(
		validation.ObjectValidator,
		validation.OperatorHubV2Validator,
		validation.StandardCapabilitiesValidator,
		validation.StandardCategoriesValidator,
		validation.AlphaDeprecatedAPIsValidator,
		validation.GoodPracticesValidator,
	)
	for _, result := range validators.Validate(bundle.ObjectsToValidate()...) {
		for _, warning := range result.Warnings {
			fmt.Fprintln(os.Stderr, warning)
		}
		for _, failure := range result.Errors {
			failures = append(failures, failure.Error())
		}
	}
	return failures
}

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: bundle FOLDER")
		os.Exit(2)
	}
	failures := check(os.Args[1])
	for _, failure := range failures {
		fmt.Fprintln(os.Stderr, failure)
	}
	if len(failures) > 0 {
		os.Exit(1)
	}
}
