package main

import "fmt"

func shadowSteps(s *demo) {
	operator := s.operator("shadow", "--sweep-interval=1s", "--sweep-min-age=0")
	app := named("shadow.example.com/v1", "App", "shop", "shop")
	ready := func() writes {
		s.awaitReason(app, "Reconciled")
		operator.settle()
		return s.writes().of("Secret")
	}
	awaitGone := func(obj *object) {
		s.await(obj.GetKind()+" "+obj.GetName()+" to go", func() bool { return !s.exists(obj) })
	}

	s.step("Create an App in the namespace shop.")
	s.createSample("shop")
	first := ready()
	s.claim(len(first) == 1 && first[0].GetNamespace() == "shadow-system" && len(first[0].GetOwnerReferences()) == 0,
		"its Secret is in shadow-system, where no owner reference can reach")

	s.step("Name a pull secret that the administrator shares with the namespace shop.")
	source := s.manifests("sample-copy.yaml")[0]
	s.create("", source)
	s.patch(app, `{"spec":{"pullSecret":"registry"}}`)
	copies := ready().where(func(w write) bool { return w.GetNamespace() == "shadow-system" })
	s.claim(len(copies) == 1 && value(copies[0].object, ".dockerconfigjson") == field(source, "stringData", ".dockerconfigjson"),
		"the App has a copy of it")

	s.step("Restart the operator.")
	operator.restart()
	s.claim(len(ready()) == 0, "it reconciled, and wrote nothing")

	s.step("Share the pull secret with another namespace instead.")
	s.patch(source, `{"metadata":{"annotations":{"secretkit/shared-with":"bank"}}}`)
	message := s.awaitReason(app, "PreconditionsNotMet")
	withdrawn := s.writes().where(func(w write) bool { return w.GetNamespace() == "shadow-system" })
	s.claim(len(withdrawn) == 1 && withdrawn[0].deleted && withdrawn[0].GetUID() == copies[0].GetUID(), "the copy is gone, and the credential stays")
	fmt.Println("   The App's condition says:", message)

	s.step("Stop the operator. Force the App's deletion, create it again, and start the operator.")
	operator.stop()
	s.patch(app, `{"metadata":{"finalizers":null}}`)
	s.must(s.client.Delete(s.ctx, app.DeepCopy()))
	s.create("shop", s.manifests("sample.yaml")...)
	operator.start()
	awaitGone(first[0].object)
	changes := ready()
	second := changes.where(func(w write) bool { return !w.deleted })
	s.claim(len(second) == 1 && value(second[0].object, "token") != value(first[0].object, "token"), "the new App has a token of its own")
	s.claim(len(changes) == 2, "the sweeper deleted the orphan, and nothing else")

	s.step("Delete the App.")
	s.must(s.client.Delete(s.ctx, app.DeepCopy()))
	awaitGone(app)
	changes = s.writes().of("Secret")
	s.claim(len(changes) == 1 && changes[0].deleted && changes[0].GetUID() == second[0].GetUID(), "its Secret went with it")
}
