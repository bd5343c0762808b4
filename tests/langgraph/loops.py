"""Loops, the routes taken in them and, for repair, the expected reading. All are model-labelled.

A shape is its fixed edges, `a>b`, and its routers, `node.router(label:target, ...)`. The first node is the
entry. A router written `node.(...)` is the node's own `Command`, and `node.router[...]` has no path map.
"""

CODE = "generate>check_code reflect>generate check_code.decide_to_finish(end:END, reflect, generate)"
SELF_RAG = (
    "retrieve>grade_documents transform_query>retrieve "
    "grade_documents.decide_to_generate(transform_query, generate) "
    "generate.grade_generation(not supported:generate, useful:END, not useful:transform_query)"
)
REPAIR = {
    "approval of a plan": (
        "planner>approval approval.route(planner, executor)",
        "planner,executor",
        "planner- approval+ ^planner2 approval2 executor",
    ),
    "a person who sends a plan back": (
        "outline>human_choice human_choice.route(outline, carry_out)",
        "outline,carry_out",
        "outline- human_choice+ ^outline2 human_choice2 carry_out",
    ),
    "correct as a verb": (
        "write>look fix_up>look look.route(correct:fix_up, finish:END)",
        "correct,finish",
        "write- look+ ^fix_up2 look2",
    ),
    "evaluator-optimizer": (
        "generator>evaluator evaluator.route_joke(Accepted:END, Rejected + Feedback:generator)",
        "Rejected + Feedback,Accepted",
        "generator- evaluator+ ^generator2+ evaluator2+",
    ),
    "a bare check": ("write>check check.route(write, END)", "write,END", "write- check+ ^write2 check2"),
    "a check with a retry label": (
        "write>check_rhyme check_rhyme.route(retry:write, END)",
        "retry,END",
        "write- check_rhyme+ ^write2 check_rhyme2",
    ),
    "a router that judges its own node": (
        "write.validate_output(retry:write, valid:END)",
        "retry,valid",
        "write- write/validate_output+ ^write2+ write/validate_output2+",
    ),
    "a judge before a node that only counts": (
        "write>review>tally tally.route(write, END)",
        "write,END",
        "write- review- tally+ ^write2 review2 tally2",
    ),
    "back to a step before the writer": (
        "outline>writer>assessor assessor.route(outline, END)",
        "outline,END",
        "outline- writer- assessor+ ^outline2 writer2 assessor2",
    ),
    "a step that only mends": (
        "query>run mend_error>run run.route(mend_error, END)",
        "mend_error,END",
        "query- run+ ^mend_error2 run2",
    ),
    "a router that only picks who repairs": (
        "write>review review.route(revise:triage_fix, ok:END) triage_fix.pick(write, END)",
        "revise,END",
        "write- review+ ^triage_fix2",
    ),
    "accepted at once": ("write>review review.route(write, END)", "END", "write+ review+"),
    "out of tries": ("write>review review.route(write, END)", "write,END", "write- review+ ^write2 review2"),
    "giving up by name": (
        "write>review review.route(revise:write, approved:publish, max_retries:END)",
        "revise,max_retries",
        "write- review+ ^write2 review2",
    ),
    "giving up at once": (
        "write>review review.route(revise:write, approved:publish, give_up:END)",
        "give_up",
        "write review",
    ),
    "escalating at once": (
        "write>review review.route(write, escalate, END)",
        "escalate",
        "write review escalate",
    ),
    "refused for good": (
        "write>review review.route(revise:write, ok:END, rejected:END)",
        "rejected",
        "write review",
    ),
    "two labels for the end": (
        "write>review review.route(revise:write, ok:END, exhausted:END)",
        "revise,ok",
        "write- review+ ^write2+ review2+",
    ),
    "no path map": (
        "write>review review.route[write, publish]",
        "write,publish",
        "write- review+ ^write2+ review2+ publish",
    ),
    "no path map, ending in an error node": (
        "write>review review.route[write, handle_failure]",
        "write,handle_failure",
        "write- review+ ^write2 review2 handle_failure",
    ),
    "command": (
        "write>critic critic.(write, publish)",
        "write,publish",
        "write- critic+ ^write2+ critic2+ publish",
    ),
    "refusing label only": (
        "draft>editor editor.route(revise:draft, ok:END)",
        "revise,ok",
        "draft- editor+ ^draft2+ editor2+",
    ),
    "retry label at a judge": (
        "write>validate validate.should_continue(retry:write, done:END)",
        "retry,done",
        "write- validate+ ^write2 validate2",
    ),
    "code with a check and a fix step": (
        "code>run_tests fix>run_tests run_tests.route(failed:fix, passed:END)",
        "failed,failed,passed",
        "code- run_tests+ ^fix2- run_tests2+ ^fix3+ run_tests3+",
    ),
    "code that passes at once": (
        "code>run_tests fix>run_tests run_tests.route(failed:fix, passed:END)",
        "passed",
        "code+ run_tests+",
    ),
    "code with reflection": (CODE, "reflect,end", "generate- check_code+ ^reflect2 generate2 check_code2"),
    "code without reflection": (CODE, "generate,end", "generate- check_code+ ^generate2 check_code2"),
    "self-RAG, unsupported answer": (
        SELF_RAG,
        "generate,not supported,useful",
        "retrieve+ grade_documents+ generate- generate/grade_generation+ ^generate2+ "
        "generate/grade_generation2+",
    ),
    "self-RAG, poor documents": (
        SELF_RAG,
        "transform_query,generate,useful",
        "retrieve- grade_documents+ ^transform_query2+ retrieve2+ grade_documents2 generate2+ "
        "generate/grade_generation2+",
    ),
    "agentic RAG": (
        "agent.tools_condition(tools:retrieve, END) rewrite>agent "
        "retrieve.grade_documents(generate, rewrite)",
        "tools,rewrite,tools,generate",
        "agent- retrieve- retrieve/grade_documents+ ^rewrite2 agent2 retrieve2 "
        "retrieve/grade_documents2 generate",
    ),
    "a tool loop inside a review loop": (
        "agent.tools_condition(tools, review) tools>agent review.route(revise:agent, accept:END)",
        "tools,review,revise,review,accept",
        "agent- tools- agent- review+ ^agent2+ review2+",
    ),
    "a reviewer that uses tools": (
        "write>review search>review review.route(search, revise:write, accept:END)",
        "search,revise,accept",
        "write- review search review+ ^write2+ review2+",
    ),
    "two gates on one piece": (
        "write>test test.route(fail:write, pass:review) review.route(reject:write, approve:END)",
        "fail,pass,reject,pass,approve",
        "write- test+ ^write2- test2+ review2+ ^write3+ test3+ review3+",
    ),
    "two loops in a row": (
        "plan>plan_review code>code_review plan_review.a(revise:plan, ok:code) "
        "code_review.b(revise:code, ok:END)",
        "revise,ok,revise,ok",
        "plan- plan_review+ ^plan2+ plan_review2+ code- code_review+ ^code2+ code_review2+",
    ),
    "a review loop for each of several items": (
        "pick>write>review review.route(revise:write, ok:save) save.has_more(pick, END)",
        "revise,ok,pick,ok,END",
        "pick write- review+ ^write2+ review2+ save pick write2+ review2+ save",
    ),
    "a review that also moves to the next item": (
        "pick>write>review review.route(revise:write, next:pick, ok:END)",
        "next,revise,ok",
        "pick write review pick write- review+ ^write2+ review2+",
    ),
    "back to either of two steps": (
        "outline>write>review review.route(redo_outline:outline, redo_text:write, ok:END)",
        "redo_text,ok",
        "outline+ write- review+ ^write2+ review2+",
    ),
    "back past another decision is no pass": (
        "plan.pick(write, END) write>review review.route(revise:write, plan, END)",
        "write,plan,END",
        "plan write review plan",
    ),
    "competitive programming": (
        "draft>retrieve>solve>evaluate evaluate.control_edge(END, solve)",
        "solve,END",
        "draft retrieve solve- evaluate+ ^solve2 evaluate2",
    ),
    "a query that is validated": (
        "write_query>validate_query validate_query.route(write_query, run)",
        "write_query,run",
        "write_query- validate_query+ ^write_query2 validate_query2 run",
    ),
    "a judge named after the work": (
        "plan>plan_review plan_review.route(plan, END)",
        "plan,END",
        "plan- plan_review+ ^plan2 plan_review2",
    ),
    "a fix that was accepted for an earlier item": (
        "code>run_tests fix>run_tests run_tests.route(failed:fix, passed:save) save.has_more(code, END)",
        "failed,passed,code,failed,passed,END",
        "code- run_tests+ ^fix2+ run_tests2+ save code- run_tests2+ ^fix3+ run_tests3+ save",
    ),
}
NOT_REPAIR = {
    "a chat that is saved": ("chatbot>human human.route(chatbot, save)", "chatbot,save"),
    "a pupil's reply": ("write_exercise>wait>grade grade.route(write_exercise, END)", "write_exercise,END"),
    "tool loop": ("agent.should_continue(continue:tools, end:END) tools>agent", "continue,end"),
    "tool loop of a reviewer": ("code_reviewer.route(tools, END) tools>code_reviewer", "tools,END"),
    "tool call approval": (
        "agent.route(review_tool_call, END) run>agent review_tool_call.(run, agent)",
        "review_tool_call,agent,END",
    ),
    "approval of an action": (
        "agent.route(approval, END) act>agent approval.decide(approved:act, denied:END)",
        "approval,approved,END",
    ),
    "supervisor": (
        "supervisor.route(writer, reviewer, END) writer>supervisor reviewer>supervisor",
        "writer,reviewer,writer,END",
    ),
    "supervisor by command": (
        "supervisor.(coder, tester, END) coder.(supervisor) tester.(supervisor)",
        "coder,supervisor,tester,supervisor,END",
    ),
    "supervisor whose tester can end the run": (
        "supervisor.route(coder, tester) coder>supervisor tester.route(supervisor, END)",
        "coder,tester,supervisor,tester,END",
    ),
    "swarm": ("sales.(support, END) support.(sales, END)", "support,sales,END"),
    "plan and execute": ("planner>agent>replan replan.should_end(agent, END)", "agent,END"),
    "plan, execute and check progress": (
        "plan>execute>check_progress check_progress.route(execute, END)",
        "execute,END",
    ),
    "check whether done": ("work>check_done check_done.route(work, END)", "work,END"),
    "check completion": (
        "step>check_completion check_completion.route(incomplete:step, complete:END)",
        "incomplete,complete",
    ),
    "research": (
        "query>web_research>reflection reflection.evaluate_research(web_research, finalize)",
        "web_research,finalize",
    ),
    "research until enough": (
        "search>evaluate evaluate.route(need_more:search, enough:report)",
        "need_more,enough",
    ),
    "chat": ("human>chatbot chatbot.route(human, END)", "human,END"),
    "interview": (
        "ask_question>evaluate_answer evaluate_answer.route(next_question:ask_question, END)",
        "next_question,END",
    ),
    "quiz without labels": (
        "ask_question>get_answer>grade_answer grade_answer.route(ask_question, END)",
        "ask_question,END",
    ),
    "paging": ("fetch_page>store store.check_pages(fetch_page, END)", "fetch_page,END"),
    "polling": ("submit>wait>check_status check_status.route(wait, END)", "wait,END"),
    "polling a job": ("submit>wait>check_job check_job.route(pending:wait, END)", "pending,END"),
    "a judge that loops on itself": ("load>review review.route(review, END)", "review,END"),
    "fixed rounds of reflection": ("generate.should_continue(reflect, END) reflect>generate", "reflect,END"),
    "debate": ("pro>con>judge judge.route(continue:pro, verdict:END)", "continue,verdict"),
    "game": ("move>check_winner check_winner.route(move, END)", "move,END"),
    "corrective RAG, which has no loop": (
        "retrieve>grade_documents transform_query>web_search>generate "
        "grade_documents.decide(transform_query, generate)",
        "transform_query",
    ),
    "batch of tests": ("load>run_test>record record.route(run_test, END)", "run_test,END"),
    "Reflexion": ("draft>execute_tools>revise revise.event_loop(execute_tools, END)", "execute_tools,END"),
    "tree search": ("start.should_loop(expand, END) expand.should_loop(expand, END)", "expand,expand,END"),
    "tree of thoughts": ("expand>evaluate evaluate.should_terminate(expand, END)", "expand,END"),
    "ReWOO": ("plan>tool tool._route(solve, tool)", "tool,solve"),
    "SQL agent": (
        "list_tables>get_schema>generate_query "
        "generate_query.should_continue(check_query, END) check_query>run_query>generate_query",
        "check_query,END",
    ),
    "taxonomy in batches": (
        "summarize>get_minibatches>generate_taxonomy>update_taxonomy "
        "update_taxonomy.should_review(update_taxonomy, review_taxonomy)",
        "update_taxonomy,review_taxonomy",
    ),
    "summary refined with each document": (
        "generate_initial_summary.should_refine(refine_summary, END) "
        "refine_summary.should_refine(refine_summary, END)",
        "refine_summary,refine_summary,END",
    ),
    "asking until a customer is known": (
        "greet>collect_info>verify_customer verify_customer.route(collect_info, assistant)",
        "collect_info,assistant",
    ),
    "question answering": ("get_input>retrieve>qa qa.route(get_input, END)", "get_input,END"),
    "a router with a QA agent": (
        "router.pick(qa_agent, summarizer) qa_agent.route(router, END)",
        "qa_agent,router,summarizer",
    ),
    "debate without labels": ("pro>con>judge judge.route(pro, END)", "pro,END"),
    "moderated debate": ("moderator>debater>fact_check fact_check.route(moderator, END)", "moderator,END"),
    "tutor": (
        "generate_question>get_answer>evaluate_answer evaluate_answer.route(generate_question, END)",
        "generate_question,END",
    ),
    "documents in turn": (
        "load_document>extract>validate validate.route(load_document, END)",
        "load_document,END",
    ),
    "files reviewed in turn": (
        "select_file>review_file review_file.route(select_file, summarize)",
        "select_file,summarize",
    ),
    "ETL in batches": ("extract>transform>validate validate.has_batches(extract, END)", "extract,END"),
    "plan, execute and evaluate": (
        "planner>executor>evaluator evaluator.should_continue(executor, END)",
        "executor,END",
    ),
    "plan, evaluate and replan": (
        "planner>execute_step>evaluate_step replan>execute_step "
        "evaluate_step.route(execute_step, replan, END)",
        "execute_step,END",
    ),
    "search and evaluate": ("plan>search>evaluate evaluate.route(search, report)", "search,report"),
    "review of tool calls": (
        "call_llm.route_after_llm(human_review_node, END) run_tool>call_llm "
        "human_review_node.(call_llm, run_tool)",
        "human_review_node,run_tool,END",
    ),
    "training": ("train>evaluate evaluate.route(train, END)", "train,END"),
    "acting after approval": ("agent>act act.route_after_approval(agent, END)", "agent,END"),
    "deciding when to review": ("agent>act act.should_review(agent, review)", "agent,review"),
    "customer reviews": ("fetch>analyze_review analyze_review.route(fetch, END)", "fetch,END"),
    "moderated chat": ("human>agent>safety_check safety_check.route(human, END)", "human,END"),
    "tests written for each module": (
        "write_code>write_tests write_tests.route(write_code, END)",
        "write_code,END",
    ),
    "research with new queries": (
        "generate_query>search>evaluate evaluate.route(generate_query, END)",
        "generate_query,END",
    ),
}
