-- SHOW CREATE TABLE for the tables of hibernate.toml, as the framework made them.

CREATE TABLE `card_payment` (
  `id` bigint NOT NULL,
  `digits` varchar(255) DEFAULT NULL,
  PRIMARY KEY (`id`),
  CONSTRAINT `FKj4yrj0k4nt3m0efcym09h3s3p` FOREIGN KEY (`id`) REFERENCES `payment` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

CREATE TABLE `document` (
  `pages` int NOT NULL,
  `id` bigint NOT NULL,
  `ticket_id` bigint DEFAULT NULL,
  `name` varchar(255) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `FK6ck9f7kd0iqyi711edxnabxev` (`ticket_id`),
  CONSTRAINT `FK6ck9f7kd0iqyi711edxnabxev` FOREIGN KEY (`ticket_id`) REFERENCES `ticket` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

CREATE TABLE `label` (
  `id` bigint NOT NULL,
  `name` varchar(255) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

CREATE TABLE `membership` (
  `person_id` bigint NOT NULL,
  `project_id` bigint NOT NULL,
  `level` varchar(255) DEFAULT NULL,
  PRIMARY KEY (`person_id`,`project_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

CREATE TABLE `payment` (
  `amount` decimal(38,2) DEFAULT NULL,
  `paid` date DEFAULT NULL,
  `id` bigint NOT NULL,
  `project_id` bigint DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `FKpr4verq7hue9q4xpa1pr8wt66` (`project_id`),
  CONSTRAINT `FKpr4verq7hue9q4xpa1pr8wt66` FOREIGN KEY (`project_id`) REFERENCES `project` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

CREATE TABLE `person` (
  `active` bit(1) NOT NULL,
  `id` bigint NOT NULL,
  `team_id` bigint DEFAULT NULL,
  `city` varchar(255) DEFAULT NULL,
  `country` varchar(255) DEFAULT NULL,
  `email` varchar(255) DEFAULT NULL,
  `login` varchar(255) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `UK7kfd2w2jkhdoywb8tuwow3tvg` (`login`),
  KEY `FK1bs3d6msvtsti63ylrdxn785` (`team_id`),
  CONSTRAINT `FK1bs3d6msvtsti63ylrdxn785` FOREIGN KEY (`team_id`) REFERENCES `team` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

CREATE TABLE `person_phones` (
  `person_id` bigint NOT NULL,
  `phones` varchar(255) DEFAULT NULL,
  KEY `FKo03nn6lgnt28li9oxmhu65esh` (`person_id`),
  CONSTRAINT `FKo03nn6lgnt28li9oxmhu65esh` FOREIGN KEY (`person_id`) REFERENCES `person` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

CREATE TABLE `person_role` (
  `person_id` bigint NOT NULL,
  `roles_id` bigint NOT NULL,
  PRIMARY KEY (`person_id`,`roles_id`),
  KEY `FKebdlrk9dktfjwp5fbbsy17heg` (`roles_id`),
  CONSTRAINT `FKebdlrk9dktfjwp5fbbsy17heg` FOREIGN KEY (`roles_id`) REFERENCES `role` (`id`),
  CONSTRAINT `FKhyx1efsls0f00lxs6xd4w2b3j` FOREIGN KEY (`person_id`) REFERENCES `person` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

CREATE TABLE `picture` (
  `width` int NOT NULL,
  `id` bigint NOT NULL,
  `ticket_id` bigint DEFAULT NULL,
  `name` varchar(255) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `FKd9mgixcgiin8wkit77a0e200e` (`ticket_id`),
  CONSTRAINT `FKd9mgixcgiin8wkit77a0e200e` FOREIGN KEY (`ticket_id`) REFERENCES `ticket` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

CREATE TABLE `project` (
  `deleted` bit(1) NOT NULL,
  `id` bigint NOT NULL,
  `owner_id` bigint DEFAULT NULL,
  `code` varchar(255) DEFAULT NULL,
  `name` varchar(255) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `FKff8ur8qbdc1sgmsse1t6g0hvo` (`owner_id`),
  CONSTRAINT `FKff8ur8qbdc1sgmsse1t6g0hvo` FOREIGN KEY (`owner_id`) REFERENCES `person` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

CREATE TABLE `remark` (
  `author_id` bigint DEFAULT NULL,
  `id` bigint NOT NULL,
  `posted` datetime(6) DEFAULT NULL,
  `ticket_id` bigint DEFAULT NULL,
  `body` varchar(255) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `FK6wf9opyxbxkhdqtilbf1qh7v7` (`author_id`),
  KEY `FK4yilpj1v981d239bxlh79ldm9` (`ticket_id`),
  CONSTRAINT `FK4yilpj1v981d239bxlh79ldm9` FOREIGN KEY (`ticket_id`) REFERENCES `ticket` (`id`),
  CONSTRAINT `FK6wf9opyxbxkhdqtilbf1qh7v7` FOREIGN KEY (`author_id`) REFERENCES `person` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

CREATE TABLE `role` (
  `id` bigint NOT NULL,
  `name` varchar(255) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

CREATE TABLE `role_rights` (
  `role_id` bigint NOT NULL,
  `rights` varchar(255) DEFAULT NULL,
  KEY `FKf1upv0mntpxhkvvb2w730xm41` (`role_id`),
  CONSTRAINT `FKf1upv0mntpxhkvvb2w730xm41` FOREIGN KEY (`role_id`) REFERENCES `role` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

CREATE TABLE `team` (
  `id` bigint NOT NULL,
  `parent_id` bigint DEFAULT NULL,
  `name` varchar(255) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `FKatdo6973ess2mh3w9co3t8m0t` (`parent_id`),
  CONSTRAINT `FKatdo6973ess2mh3w9co3t8m0t` FOREIGN KEY (`parent_id`) REFERENCES `team` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

CREATE TABLE `ticket` (
  `due` date DEFAULT NULL,
  `priority` int NOT NULL,
  `version` int NOT NULL,
  `assignee_id` bigint DEFAULT NULL,
  `created` datetime(6) DEFAULT NULL,
  `id` bigint NOT NULL,
  `project_id` bigint DEFAULT NULL,
  `reporter_id` bigint DEFAULT NULL,
  `title` varchar(255) DEFAULT NULL,
  `state` enum('DONE','OPEN','STARTED') DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `FKamv0bs86swv239g0w81418343` (`assignee_id`),
  KEY `FKon3g4edms44nvfti4skwns3vn` (`project_id`),
  KEY `FKpkk6vfo3jgv1026yigcvrknvb` (`reporter_id`),
  CONSTRAINT `FKamv0bs86swv239g0w81418343` FOREIGN KEY (`assignee_id`) REFERENCES `person` (`id`),
  CONSTRAINT `FKon3g4edms44nvfti4skwns3vn` FOREIGN KEY (`project_id`) REFERENCES `project` (`id`),
  CONSTRAINT `FKpkk6vfo3jgv1026yigcvrknvb` FOREIGN KEY (`reporter_id`) REFERENCES `person` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

CREATE TABLE `ticket_label` (
  `labels_id` bigint NOT NULL,
  `ticket_id` bigint NOT NULL,
  PRIMARY KEY (`labels_id`,`ticket_id`),
  KEY `FKpm9a5i803b4u1q0ut95ej6514` (`ticket_id`),
  CONSTRAINT `FKpm9a5i803b4u1q0ut95ej6514` FOREIGN KEY (`ticket_id`) REFERENCES `ticket` (`id`),
  CONSTRAINT `FKsix6n36gu245u1ddwbysmk3ou` FOREIGN KEY (`labels_id`) REFERENCES `label` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

CREATE TABLE `token` (
  `expires` datetime(6) DEFAULT NULL,
  `person_id` bigint DEFAULT NULL,
  `id` binary(16) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `FK9qkicjk44c4wheb7nhxbn0aha` (`person_id`),
  CONSTRAINT `FK9qkicjk44c4wheb7nhxbn0aha` FOREIGN KEY (`person_id`) REFERENCES `person` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

CREATE TABLE `transfer` (
  `id` bigint NOT NULL,
  `iban` varchar(255) DEFAULT NULL,
  PRIMARY KEY (`id`),
  CONSTRAINT `FK7hfklc7moy209rooq8baeupmy` FOREIGN KEY (`id`) REFERENCES `payment` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
